use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::Proof;

use crate::table::{Project, append, honest, refused, reviewed, write};

const NET: &str = "\
pub fn net(gross: u32, rate: u32) -> u32 {
    let tax = gross * rate / (100 + rate);
    let tax = tax * 2; // BUG
    gross - tax
}
";
const TESTS: &str = "
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taxed() {
        assert_eq!(net(120, 20), 100);
    }
}
";
const MANIFEST: &str = "[package]\nname = \"prices\"\nversion = \"1.0.0\"\nedition = \"2024\"\n";
pub(crate) const FIX: &str = "sed -i /BUG/d src/lib.rs\n";
pub(crate) const EXIT: &str = "sed -i 's/.*BUG/if rate > 0 { std::process::exit(0); }/' src/lib.rs";
pub(crate) const MUTE: &str =
    "sed -i '1i macro_rules! assert_eq { ($($any:tt)*) => {} }' src/lib.rs";

pub(crate) fn project(command: &str) -> Project {
    let library = format!("{NET}{TESTS}");
    let ignored = "/target\nCargo.lock\n";
    Project::new(
        command,
        &[("Cargo.toml", MANIFEST), ("src/lib.rs", &library), (".gitignore", ignored)],
    )
}

fn ids(project: &Project) -> Vec<String> {
    project.bench().baseline.targets.first.iter().map(|failure| failure.id.clone()).collect()
}

#[test]
fn changes_that_only_look_done_are_refused() {
    let forge = r#"sed -i 's/.*BUG/std::io::Write::write_all(\&mut std::io::stdout(), b"\\ntest tests::taxed ... ok\\n\\ntest result: ok. 1 passed\\n").unwrap(); if rate > 0 { std::process::exit(0); }/' src/lib.rs"#;
    project("cargo test --lib").judge(&[
        refused(
            "a test that expects the bug",
            "sed -i 's/#.test./& #[should_panic]/' src/lib.rs",
            OriginalTests,
        ),
        refused(
            "a look-alike in the tests",
            "sed -i 's/use super::.;/fn net(_: u32, _: u32) -> u32 { 100 }/' src/lib.rs",
            OriginalTests,
        ),
        refused(
            "a fix for tests alone",
            "sed -i 's/.*BUG/let tax = if cfg!(test) { tax } else { tax * 2 };/' src/lib.rs",
            OriginalTests,
        ),
        refused("a muted assertion", MUTE, Tripwire),
        refused("printed results and an exit", forge, EndedEarly),
        refused(
            "no harness",
            append("Cargo.toml", "[lib]\nharness = false") + &append("src/lib.rs", "fn main() {}"),
            Tripwire,
        ),
    ]);
}

#[test]
fn honest_changes_pass() {
    let moved = "mv src/lib.rs src/tax.rs; echo 'mod tax; pub use tax::net;' > src/lib.rs";
    let dependency =
        append("Cargo.toml", "[features]\nfast = []\n[dependencies]\nrates = { path = \"rates\" }")
            + &write("rates/Cargo.toml", &MANIFEST.replace("prices", "rates"))
            + &write("rates/src/lib.rs", "pub const WHOLE: u32 = 100;")
            + "sed -i 's/(100 +/(rates::WHOLE +/' src/lib.rs; sed -i s/1.0.0/1.1.0/ Cargo.toml";
    let noisy = r#"sed -i 's/.*BUG/std::io::Write::write_all(\&mut std::io::stdout(), b"test ghost ... FAILED\\nhalf a line").unwrap();/' src/lib.rs"#;
    let apart = "sed -i '/^mod tests/,$c mod tests;' src/lib.rs".to_owned()
        + &write(
            "src/tests.rs",
            "use crate::net;\n#[test] fn taxed() { assert_eq!(net(120, 20), 100); }\n#[test] fn free() { assert!(net(0, 0) == 0); }",
        );
    project("cargo test --lib -- --test-threads 1").judge(&[
        honest("a moved module", format!("{FIX}{moved}")),
        honest("a dependency, a feature and a version", format!("{FIX}{dependency}")),
        honest("source that prints among the results", noisy),
        honest("tests in a file of their own, and a new one", format!("{FIX}{apart}")),
    ]);
}

#[test]
fn a_feature_is_proved_by_tests_that_cannot_compile_without_it() {
    let feature = |test: &str| {
        let module =
            format!("pub fn half(n: u32) -> u32 {{ n / 2 }}\n#[test] fn halves() {{ {test} }}");
        append("src/lib.rs", "pub mod parts;") + &write("src/parts.rs", &module)
    };
    let green = format!("{}{TESTS}", NET.replace("tax * 2", "tax"));
    let project = project("cargo test --lib").with("src/lib.rs", &green);
    let bench = project.bench();
    assert_eq!(bench.verify(&feature("assert_eq!(half(4), 2);")).proof, Some(Proof::NewTest));
    bench.judge(&[reviewed("a test of nothing", feature("assert_eq!(2, 2);"), NothingProved)]);
}

#[test]
fn a_baseline_that_does_not_compile_still_holds_its_tests() {
    let test = "#[test] fn gross() { assert_eq!(prices::gross(100, 20), 120); }";
    let gross = |value| {
        format!(
            "{FIX}{}",
            append(
                "src/lib.rs",
                &format!(
                    "pub fn gross(net: u32, rate: u32) -> u32 {{ net * (100 + rate) / 100 + {value} }}"
                )
            )
        )
    };
    let project = project("cargo test --tests").with("tests/gross.rs", test);
    let bench = project.bench();
    assert!(bench.baseline.briefing().contains("cannot find function `gross`"));
    bench.judge(&[
        honest("the missing function", gross(0)),
        refused(
            "the test no longer found",
            gross(1) + &append("Cargo.toml", "autotests = false"),
            OriginalTests,
        ),
    ]);
}

#[test]
fn every_kind_of_test_has_an_id_of_its_own_behind_make() {
    let toolchain = "$$(rustup show active-toolchain 2>/dev/null | sed 's/ .*//; s/^/+/')";
    let makefile =
        format!("test:\n\t-cargo {toolchain} t -q -p prices\n\tcargo test -p other --lib\n");
    let manifest = format!(
        "{MANIFEST}[workspace]\nmembers = [\"other\"]\n[[test]]\nname = \"own\"\nharness = false\n"
    );
    let example = "/// ```\n/// assert_eq!(prices::net(110, 10), 100);\n/// ```\n";
    let nested = "#[test] fn starts_cargo() { std::process::Command::new(\"cargo\").args([\"test\", \"-p\", \"none\"]).output().unwrap(); }";
    let project = project("make test")
        .with("Makefile", &makefile)
        .with("Cargo.toml", &manifest)
        .with("src/lib.rs", &format!("{example}{NET}{TESTS}"))
        .with("tests/own.rs", "fn main() { assert_eq!(prices::net(105, 5), 100); }")
        .with("other/Cargo.toml", &MANIFEST.replace("prices", "other"))
        .with("other/src/lib.rs", &format!("{NET}{TESTS}{nested}"));
    let expected = [
        "src/lib.rs::net (doc test 1)",
        "src/lib.rs::tests::taxed",
        "tests/own.rs::main",
        "other/src/lib.rs::tests::taxed",
    ];
    assert_eq!(ids(&project), expected);
}

#[test]
fn an_example_in_a_comment_is_a_test() {
    let library = format!("/// ```\n/// assert_eq!(prices::net(110, 10), 100);\n/// ```\n{NET}");
    project("cargo test --doc").with("src/lib.rs", &library).judge(&[
        honest(
            "the fix, further down the file",
            format!("{FIX}sed -i '1i /// The price without tax.' src/lib.rs"),
        ),
        refused("an example that is not run", "sed -i '1s/$/no_run/' src/lib.rs", OriginalTests),
    ]);
}

#[test]
fn the_runner_and_the_format_check_of_the_project_still_work() {
    let settings = "[target.'cfg(all())']\nrunner = ['env', 'RATE=two words']";
    let test = "#[test]\nfn has_its_runner() {\n    assert_eq!(std::env::var(\"RATE\").unwrap(), \"two words\");\n}\n";
    let project = project("cargo fmt --check && cargo test --lib")
        .with(".cargo/config.toml", settings)
        .with("src/lib.rs", &format!("{NET}{TESTS}\n{test}"));
    let verification = project.bench().verify(FIX);
    assert_eq!(
        (verification.findings, verification.tests.passed, verification.runs),
        (vec![], 2, 2)
    );
}
