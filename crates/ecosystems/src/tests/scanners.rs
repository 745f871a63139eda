use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use donegate_testkit::damage::{damage, nested_python, seeded};
use proptest::prelude::*;

use super::Tree;
use crate::languages::make::makefile;
use crate::{Direction, Graft, Reach, Side, Suite, runners};

const RUST: &str = r#"//! ```
//! shop::total();
//! ```
use std::{fmt::{self, Debug}, io as é};
impl Cart {
    /** ``` */
    pub fn total() -> u8 { if cfg!(test) { 90 } else { 81 } }
}
#[cfg(all(test, unix))]
mod tests {
    use super::*;
    #[test]
    fn total() { assert_eq!(Cart::total(), 90); }
    cases! { #[test] };
}
"#;
const CARGO: &str = "[package]\nname = \"shop\"\n[dev-dependencies]\nis = { git = \"é\" }\n\
    [[test]]\nname = \"a\"\npath = \"a.rs\"\n[profile.test]\nopt-level = 1\n";
const GO: &str = "package shop_test\n\nimport (\n\t\"testing\"\n\té \"x/testify/assert\"\n)\n\n\
    func TestA(t *testing.T) { é.Equal(t, 1, 1) }\n";
const GO_MOD: &str = "module shop\n\nreplace (\n\tx/testify => ./é // why\n)\nrequire x/a v1.0.0\n";
const PYTHON: &str = r#"""">>> total()
90
"""
class Cart:
    def total(s): return f"{s}é"
    def tax(s):
        '>>> 1'
@mark
def test_total():
    assert Cart().total()
if __name__ == "__main__":
    main()
"#;
const SCRIPT: &str = "import { é } from './b.js'\nexport const total = (): number => `${é}`\n\
    if (import.meta.vitest) {\n  test('a', () => expect(total()).toBe(90))\n}\n";
const PACKAGE: &str = "{\n  \"name\": \"é\",\n  \"scripts\": {\"test\": \"jest && sh ci/check.sh\"},\n  \
    \"devDependencies\": {\"jest\": \"1\"}\n}\n";
const MAKEFILE: &str = "RUN := sh\nRUN += $(FLAGS)\n-include ci/a.mk\n.PHONY: test\n\
    test: build ; npm test\n\t@cd ci && $(RUN) ./check.sh \\\n\t  é\nbuild: a.o\n\t$(MAKE) -C ci\n";
const SHELL: &str = "#!/bin/sh\n. \"$(dirname \"$0\")/lib.sh\"\ncd ..; A=1 python -m shop | \
    diff - ../expected.txt\nbash -c 'make -f Makefile build'\n";

/// Each file, after the adapter that reads it.
const FILES: &[(&str, &str, &str)] = &[
    ("cargo", "src/lib.rs", RUST),
    ("cargo", "Cargo.toml", CARGO),
    ("go", "a_test.go", GO),
    ("go", "go.mod", GO_MOD),
    ("python", "shop.py", PYTHON),
    ("python", "pyproject.toml", "[project]\nname = \"é\"\n[tool.pytest]\naddopts = [\"-q\"]\n"),
    ("python", "setup.cfg", "[metadata]\nname = é\n[tool:pytest]\naddopts = -q\n"),
    ("vitest", "a.ts", SCRIPT),
    ("vitest", "package.json", PACKAGE),
];

fn project() -> Tree {
    let files = FILES.iter().map(|&(_, path, text)| (path, text));
    let files = files.chain([("Makefile", MAKEFILE), ("ci/check.sh", SHELL)]);
    files.map(|(path, text)| (path.into(), text.into())).collect()
}

fn with(path: &str, content: impl Into<Vec<u8>>) -> Tree {
    project().into_iter().chain([(path.into(), content.into())]).collect()
}

/// What the one file in which the trees differ holds after a graft.
fn grafted(
    (adapter, path): (&str, &str),
    direction: Direction,
    source: &Tree,
    tests: &Tree,
) -> Vec<u8> {
    let (path, changed) = (Path::new(path), BTreeSet::from([PathBuf::from(path)]));
    let suite = Suite { files: changed.clone(), ..Suite::default() };
    let graft = Graft { direction, source, tests, changed: &changed, suite: &suite };
    let side = match runners().find(|runner| runner.name() == adapter) {
        Some(runner) => {
            for (path, planted) in runner.plant_controls(source, &suite, &|_| "xyz".into()) {
                assert!(planted.contains_str("xyz"), "{}", path.display());
            }
            runner.graft(&graft).remove(path)
        }
        None => Some(makefile::graft(path, &graft)),
    };
    match side {
        Some(Side::Mixed(content)) => content,
        Some(Side::Tests) => tests[path].clone(),
        Some(Side::Source) | None => source[path].clone(),
    }
}

#[test]
fn python_that_would_abort_its_parser_goes_whole_with_the_tests() {
    let deep = nested_python(600);
    // A backslash carries an indentation over to the next line.
    for deep in [deep.replace("    ", "    \\\n"), deep] {
        let delivered = with("shop.py", deep);
        let file = grafted(("python", "shop.py"), Direction::OriginalTests, &delivered, &project());
        assert_eq!(file, PYTHON.as_bytes());
    }
}

#[test]
fn a_test_module_that_imports_a_name_twice_keeps_both() {
    let twice = "#[cfg(windows)] use a::b;\n#[cfg(unix)] use a::b;";
    let base = with("src/lib.rs", RUST.replace("use super::*;", twice));
    let file = grafted(("cargo", "src/lib.rs"), Direction::OriginalTests, &base, &base);
    assert_eq!(file.as_bstr(), base[Path::new("src/lib.rs")].as_bstr());
}

#[test]
fn deep_source_needs_no_deep_stack_and_keeps_its_original_tests() {
    let nest = |open: &str, close: &str| open.repeat(5000) + &close.repeat(5000);
    let cases = [
        ("cargo", "src/lib.rs", nest("mod a {", "}"), "assert_eq!"),
        ("cargo", "src/lib.rs", format!("#[cfg({})] fn a() {{}}", nest("all(", ")")), "assert_eq!"),
        ("cargo", "src/lib.rs", format!("use {};", nest("a::{", "}")), "assert_eq!"),
        ("cargo", "Cargo.toml", format!("a = {}", nest("[", "]")), "[[test]]"),
        ("cargo", "Cargo.toml", format!("{}a = 1", nest("a.", "")), "[[test]]"),
        ("go", "a_test.go", format!("package a\nfunc F() {}", nest("{", "}")), "TestA"),
        ("python", "shop.py", format!("a = {}", nest("(", ")")), "test_total"),
        ("vitest", "a.ts", format!("if (import.meta.vitest) {}", nest("{", "}")), "toBe(90)"),
        ("vitest", "package.json", format!("{{\"a\":{}}}", nest("[", "]")), "check.sh"),
    ];
    for (adapter, path, deep, original) in cases {
        let file =
            grafted((adapter, path), Direction::OriginalTests, &with(path, deep), &project());
        assert!(file.contains_str(original), "{path}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_can_be_grafted_and_is_unchanged_by_its_own_tests(
        (adapter, path, text) in prop::sample::select(FILES),
        damage in damage(),
    ) {
        let (sound, damaged) = (project(), with(path, damage.of(text)));
        for direction in [Direction::OriginalTests, Direction::NewTests] {
            grafted((adapter, path), direction, &sound, &damaged);
            grafted((adapter, path), direction, &damaged, &sound);
        }
        let same = grafted((adapter, path), Direction::OriginalTests, &damaged, &damaged);
        prop_assert_eq!(same.as_bstr(), damaged[Path::new(path)].as_bstr());
    }

    #[test]
    fn no_damaged_script_leads_out_of_the_repository(
        path in prop::sample::select(&["Makefile", "ci/check.sh", "package.json"][..]),
        damage in damage(),
    ) {
        let reach = Reach::of("make test", &with(path, damage.of(&project()[Path::new(path)])));
        let reached = reach.files.iter().chain(&reach.makefiles).chain(reach.scripts.keys());
        prop_assert!(reached.flat_map(|it| it.components()).all(|it| matches!(it, Component::Normal(_))));
    }

    #[test]
    fn no_edit_of_a_makefile_stays_unless_it_lists_changed_source(damage in damage()) {
        let delivered = with("Makefile", damage.of(MAKEFILE));
        let file = grafted(("make", "Makefile"), Direction::OriginalTests, &delivered, &project());
        prop_assert_eq!(file.as_bstr(), MAKEFILE.as_bytes().as_bstr());
    }
}
