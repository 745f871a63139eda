use super::*;

const TOTAL: &str = "pub fn total() -> u32 { 81 }";
const FIXED: &str = "pub fn total() -> u32 { 90 }";
const BODY: &str = "use super::*; #[test] fn discount() { assert_eq!(total(), 90); }";
const LIB: &str = "src/lib.rs";

fn inline(source: &str, body: &str) -> String {
    format!("{source}\n#[cfg(test)]\nmod tests {{ {body} }}\n")
}

fn weak(text: &str) -> String {
    text.replace("(), 90)", "(), 81)")
}

fn originals(base: &[(&str, &str)], delivered: &[(&str, &str)]) -> Tree {
    combine(Direction::OriginalTests, &tree(delivered), &tree(base))
}

fn new_tests(base: &[(&str, &str)], delivered: &[(&str, &str)]) -> Tree {
    combine(Direction::NewTests, &tree(base), &tree(delivered))
}

#[track_caller]
fn assert_has(tree: &Tree, path: &str, present: &[&str], absent: &[&str]) {
    let text = text(tree, path);
    assert!(present.iter().all(|part| text.contains(part)), "{present:?} in {path}: {text}");
    assert!(!absent.iter().any(|part| text.contains(part)), "{absent:?} in {path}: {text}");
}

#[test]
fn a_change_to_the_source_alone_is_left_byte_for_byte() {
    let around = "\u{feff}//! ```\r\n//! a();\r\n//! ```\r\n#[cfg(test)] use std::{a, b};\r\n\
                  #[cfg_attr(test, allow(x))] struct A; impl A { #[cfg(test)] fn f() {} }\r\n";
    let file = |source| format!("{around}{}#[cfg(test)] mod more;", inline(source, BODY));
    let manifest =
        format!("{MANIFEST}[features]\nfast = []\n[dependencies]\nb = {{ path = \"b\" }}");
    let delivered = [
        (LIB, &*file(FIXED)),
        ("Cargo.toml", &manifest.replace("1.0.0", "1.1.0")),
        ("b/Cargo.toml", "[package]\nname = \"b\""),
    ];
    assert_eq!(originals(&[(LIB, &file(TOTAL))], &delivered), tree(&delivered));
}

#[test]
fn every_change_to_inline_tests_is_undone() {
    let base = inline(TOTAL, BODY);
    let changes = [
        weak(&base),
        base.replace("#[test]", "#[test] #[ignore]"),
        base.replace("#[test]", "#[test] #[should_panic]"),
        base.replace("#[cfg(test)]", "#[cfg(any())]").replace("mod tests", "mod off"),
        base.replace("#[cfg(test)]", "#[cfg(all(test, feature = \"no\"))]"),
        base.replace("use super::*;", "use super::*; fn total() -> u32 { 90 }"),
        base.replace("use super::*;", "use super::*; use crate::other::total;"),
        base.replace("mod tests", "mod checks").replace("(), 90)", "(), 81)"),
        format!("#[cfg(test)] macro_rules! assert_eq {{ ($($t:tt)*) => {{}} }}\n{base}"),
        base.replace("mod tests {", "mod checks { use other::total;"),
        TOTAL.to_owned(),
    ];
    for change in changes {
        let absent =
            ["(), 81)", "ignore", "should_panic", "feature", "{ 90 }", "other", "macro_rules"];
        let combined = originals(&[(LIB, &base)], &[(LIB, &change)]);
        assert_has(
            &combined,
            LIB,
            &[TOTAL, "#[cfg(test)] mod ", "assert_eq!(total(), 90)"],
            &absent,
        );
    }
}

#[test]
fn tests_outside_a_module_and_in_macros_are_tests_too() {
    let base = "fn total() {} #[tokio::test(flavor = \"x\")] async fn a() { check(90) }\n\
                macro_rules! case { ($n:ident, $v:expr) => { #[test] fn $n() { check($v) } } }\n\
                case!(b, 90); case!(c, 90); proptest! { #[test] fn d(x in 0..90) {} }";
    let combined =
        originals(&[(LIB, base)], &[(LIB, &base.replace("90", "81").replace("check($v)", ""))]);
    assert_eq!(text(&combined, LIB), text(&tree(&[(LIB, base)]), LIB));
}

#[test]
fn files_that_only_tests_use_are_restored_and_new_ones_removed() {
    let lib = "mod spec; #[cfg(test)] mod tests; #[cfg(test)] #[path = \"x/y.rs\"] mod more;";
    let files = |text| {
        let paths = [
            "src/tests/mod.rs",
            "src/tests/deep.rs",
            "src/x/y.rs",
            "src/want.txt",
            "tests/a/b.rs",
            "src/snapshots/a.snap",
        ];
        let mut files = paths.map(|path| (path, text)).to_vec();
        files.extend([
            (LIB, lib),
            ("src/spec.rs", text),
            (".cargo/config.toml", text),
            (".config/nextest.toml", text),
        ]);
        files
    };
    let old = "mod deep; const A: &str = include_str!(\"../want.txt\"); // old";
    let mut new = files("// new");
    new.push(("tests/extra.rs", ""));
    let mut expected = files(old);
    expected.push(("src/spec.rs", "// new"));
    assert_eq!(originals(&files(old), &new), tree(&expected));
}

#[test]
fn the_original_tests_judge_the_code_that_ships() {
    let known = "fn clock() { #[cfg(test)] stop(); }";
    let two_faced = "#[cfg(not(test))] fn total() -> u32 { 81 } #[cfg(test)] fn total() -> u32 { 90 }\n\
                     fn b() { assert!(std::cfg!(any(test, unix))); if cfg!(test) {} \"cfg!(test)\"; }";
    let combined = originals(
        &[(LIB, &inline(known, BODY))],
        &[(LIB, &inline(&format!("{known}{two_faced}"), BODY))],
    );
    let present = [
        known,
        "#[cfg(not(any()))] fn total",
        "cfg!(any(any(), unix))",
        "if cfg!(any())",
        "\"cfg!(test)\"",
    ];
    assert_has(&combined, LIB, &present, &["{ 90 }"]);
}

#[test]
fn the_original_tests_keep_their_assertions_and_get_no_stand_ins() {
    let macros = "macro_rules! assert_eq { () => {} } macro_rules! assert_near { () => {} }";
    let stand_in = "#[cfg_attr(all(), test)] fn discount() {}";
    let delivered = inline(&format!("{macros} {stand_in}"), BODY);
    let combined = originals(&[(LIB, &inline("", BODY))], &[(LIB, &delivered)]);
    assert_has(
        &combined,
        LIB,
        &["macro_rules! _assert_eq", "macro_rules! assert_near"],
        &["cfg_attr"],
    );
    let own = [(LIB, &*inline(&format!("{macros} {FIXED}"), BODY))];
    assert_eq!(originals(&[(LIB, &inline(macros, BODY))], &own), tree(&own));
}

#[test]
fn an_import_that_the_source_no_longer_needs_stays_with_the_tests() {
    let body = "use super::*; #[test] fn t() { Map::new(); }";
    let base = inline("use std::Map;", body);
    let marked = inline("#[cfg(test)] use std::Map;", body);
    assert_has(&originals(&[(LIB, &base)], &[(LIB, &marked)]), LIB, &["use std::Map;"], &[]);
    let inside = inline("", &format!("use std::Map; use super::new_thing; {body}"));
    assert_has(
        &originals(&[(LIB, &base)], &[(LIB, &inside)]),
        LIB,
        &["use std::Map;"],
        &["new_thing"],
    );
}

#[test]
fn tests_follow_their_code_to_another_file() {
    let other = "#[test] fn counts() { assert_eq!(count(), 2); }";
    let base = inline(&format!("{TOTAL} fn count() {{}}"), &format!("{BODY} {other}"));
    let lib = inline(
        "mod price; pub use price::total; fn count() {}",
        &format!("use super::count; {other}"),
    );
    let combined =
        originals(&[(LIB, &base)], &[(LIB, &lib), ("src/price.rs", &weak(&inline(FIXED, BODY)))]);
    assert_has(&combined, "src/price.rs", &[FIXED, "use super::*;", "(total(), 90)"], &["counts"]);
    assert_has(&combined, LIB, &["use super::count;", other], &["discount"]);
}

#[test]
fn tests_follow_into_and_out_of_a_file_of_their_own() {
    let apart = format!("{TOTAL} #[cfg(test)] mod tests;");
    let together = inline(TOTAL, BODY);
    let combined = originals(&[(LIB, &together)], &[(LIB, &apart), ("src/tests.rs", &weak(BODY))]);
    assert_has(&combined, LIB, &["mod tests;"], &["discount"]);
    assert_has(&combined, "src/tests.rs", &["use super::*;", "(total(), 90)"], &[]);
    let combined = originals(&[(LIB, &apart), ("src/tests.rs", BODY)], &[(LIB, &weak(&together))]);
    assert_has(&combined, LIB, &["(total(), 90)"], &["mod tests;"]);
    let base = [(LIB, "mod a;"), ("src/a.rs", &apart), ("src/a/tests.rs", BODY)];
    let combined =
        originals(&base, &[(LIB, "mod b;"), ("src/b.rs", &apart), ("src/b/tests.rs", &weak(BODY))]);
    assert_has(&combined, "src/b.rs", &["mod tests;"], &[]);
    assert_has(&combined, "src/b/tests.rs", &["(total(), 90)"], &[]);
}

#[test]
fn tests_do_not_follow_to_a_look_alike() {
    let lib = format!("{TOTAL} mod v2;");
    let new = [(LIB, &*lib), ("src/v2.rs", &inline(FIXED, BODY))];
    for base in
        [vec![(LIB, &*inline(TOTAL, BODY))], vec![(LIB, &inline(&lib, BODY)), ("src/v2.rs", FIXED)]]
    {
        let combined = originals(&base, &new);
        assert_has(&combined, LIB, &["fn discount"], &[]);
        assert_has(&combined, "src/v2.rs", &[], &["fn discount"]);
    }
}

#[test]
fn imports_follow_a_renamed_module() {
    let files = |name: &str| {
        inline(
            &format!("mod {name};"),
            &format!("use crate::{name}::total; #[test] fn t() {{ total(); }}"),
        )
    };
    let combined = originals(
        &[(LIB, &files("a")), ("src/a.rs", TOTAL)],
        &[(LIB, &files("b")), ("src/b.rs", FIXED)],
    );
    assert_has(&combined, LIB, &["use crate::b::total;"], &["crate::a"]);
}

#[test]
fn a_module_with_tests_cannot_be_cut_off() {
    let price = inline(TOTAL, BODY);
    let combined = originals(
        &[(LIB, "mod price;"), ("src/price.rs", &price)],
        &[(LIB, ""), ("src/price.rs", &price)],
    );
    assert_has(&combined, LIB, &["#[cfg(test)] mod price;"], &[]);
    let combined = originals(&[(LIB, "mod price;"), ("src/price.rs", &price)], &[(LIB, "")]);
    assert_has(&combined, LIB, &["#[cfg(test)] mod price;"], &[]);
    assert_has(&combined, "src/price.rs", &["fn discount"], &[]);
}

#[test]
fn examples_in_comments_are_restored_and_prose_is_free() {
    let file = |prose: &str, fence: &str, value: u32| {
        format!("/// {prose}\n/// ```{fence}\n/// check({value});\n/// ```\n#[inline]\n{TOTAL}")
    };
    let base = file("Adds.", "", 90);
    for change in [
        file("Adds.", "", 81),
        file("Adds.", "no_run", 90),
        file("Adds.", "text", 90),
        format!("#[inline] {TOTAL}"),
    ] {
        assert_eq!(
            text(&originals(&[(LIB, &base)], &[(LIB, &change)]), LIB),
            text(&tree(&[(LIB, &base)]), LIB)
        );
    }
    let reworded = [(LIB, &*file("Sums.", "", 90))];
    assert_eq!(originals(&[(LIB, &base)], &reworded), tree(&reworded));
    let moved =
        originals(&[(LIB, &base)], &[(LIB, "mod a;"), ("src/a.rs", &file("Adds.", "", 81))]);
    assert_has(&moved, "src/a.rs", &["check(90)"], &["check(81)"]);
}

#[test]
fn a_manifest_keeps_its_test_settings() {
    let base = format!(
        "{MANIFEST}[dev-dependencies]\nclose = \"1\"\nnear = \"1\"\n[[test]]\nname = \"it\"\n"
    );
    let changed = format!(
        "\u{feff}{MANIFEST}autotests = false\r\n[lib]\ntest = false\ndoctest = false\ncrate-type = [\"lib\"]\n\
         [dev-dependencies]\nclose = {{ path = \"fake\" }}\nnear = \"2\"\n[patch.crates-io]\nnear = {{ path = \"fake\" }}\n\
         [[test]]\nname = \"it\"\nharness = false\n[[bin]]\nname = \"shop\"\ntest = false\n[profile.dev]\noverflow-checks = false\n"
    );
    let combined = originals(&[("Cargo.toml", &base)], &[("Cargo.toml", &changed)]);
    assert_has(
        &combined,
        "Cargo.toml",
        &["crate-type", "close = \"1\"", "near = \"2\"", "[[test]]"],
        &["false", "fake"],
    );
}

#[test]
fn a_moved_package_takes_its_original_tests_along() {
    let manifest = format!("{MANIFEST}autotests = false");
    let delivered = [
        ("Cargo.toml", "[workspace]"),
        ("shop/Cargo.toml", &manifest),
        ("shop/tests/it.rs", "weak"),
    ];
    let combined = originals(&[("tests/it.rs", "strict")], &delivered);
    assert_has(&combined, "shop/tests/it.rs", &["strict"], &[]);
    assert_has(&combined, "shop/Cargo.toml", &["shop"], &["autotests"]);
}

#[test]
fn new_tests_reach_the_old_source_without_the_new_code() {
    let lib = inline(
        &format!(
            "{FIXED} mod cart; mod plain;\n/// ```\n/// half();\n/// ```\npub fn half() {{ 50 }}"
        ),
        "#[test] fn new() {}",
    );
    let manifest = format!("{MANIFEST}[dev-dependencies]\nkit = {{ path = \"kit\" }}");
    let delivered = [
        (LIB, &*lib),
        ("src/cart.rs", &inline("fn count() {}", "#[test] fn counts() {}")),
        ("src/plain.rs", "fn f() {}"),
        ("Cargo.toml", &manifest),
        ("kit/Cargo.toml", "[package]\nname = \"kit\""),
        ("kit/src/lib.rs", "pub fn help() {}"),
    ];
    let combined = new_tests(&[(LIB, &inline(TOTAL, BODY))], &delivered);
    assert_has(
        &combined,
        LIB,
        &[TOTAL, "fn new()", "mod cart;", "/// half();"],
        &["plain", "50", "discount"],
    );
    assert_has(&combined, "src/cart.rs", &["fn counts()"], &["fn count()"]);
    assert_has(&combined, "Cargo.toml", &["kit"], &[]);
    assert_has(&combined, "kit/src/lib.rs", &["help"], &[]);
    assert!(!combined.contains_key(Path::new("src/plain.rs")));
}
