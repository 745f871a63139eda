use std::path::Path;

use donegate_core::verdict::{Invocation, Outcome};
use donegate_testkit::damage::seeded;
use proptest::prelude::*;

use super::runner::Cargo;
use crate::runner::{Direction, Runner, Side, Suite};
use crate::tests::{Tree, sides, tree_of};

mod grafts;
mod records;

const MANIFEST: &str = "[package]\nname = \"shop\"\nversion = \"1.0.0\"\n";

fn tree(files: &[(&str, &str)]) -> Tree {
    tree_of(&[&[("Cargo.toml", MANIFEST)], files].concat())
}

fn combine(direction: Direction, source: &Tree, tests: &Tree) -> Tree {
    let mut combined = source.clone();
    for (path, side) in sides(&Cargo, direction, source, tests) {
        match (side, tests.get(&path)) {
            (Side::Source, _) => None,
            (Side::Mixed(bytes), _) => combined.insert(path, bytes),
            (Side::Tests, Some(bytes)) => combined.insert(path, bytes.clone()),
            (Side::Tests, None) => combined.remove(&path),
        };
    }
    combined
}

/// A file's words, one space apart.
fn text(tree: &Tree, path: &str) -> String {
    let bytes = tree.get(Path::new(path)).unwrap_or_else(|| panic!("{path} is absent"));
    String::from_utf8_lossy(bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn plant(tree: &Tree) -> Tree {
    Cargo.plant_controls(tree, &Suite::default(), &|_| "xyz".into()).into_iter().collect()
}

#[test]
fn controls_stand_beside_the_tests_and_move_no_code() {
    let source = "mod a {\n    #[test]\n    fn t() { assert_ne!(1, 2); }\n}\nfn after() {}\n\
                  mod b {\n    #[tokio::test]\n    async fn t() { assert_eq!(1, 1); } // why\n}\n";
    let planted = plant(&tree(&[("src/lib.rs", source), ("src/none.rs", "fn f() {}")]));
    assert_eq!(planted.len(), 1);
    let planted = String::from_utf8_lossy(&planted[Path::new("src/lib.rs")]).into_owned();
    let lines: Vec<&str> = planted.lines().collect();
    assert!(lines[3].contains("fn xyz_ne()") && !lines[3].contains("xyz_eq"), "{planted}");
    assert_eq!((lines[4], lines[7]), ("fn after() {}", source.lines().nth(7).unwrap()));
    assert!(
        lines[9].contains("#[core::prelude::v1::test] #[should_panic] fn xyz_eq()"),
        "{planted}"
    );
}

/// Fragments that, in any order, make text that is nearly Rust.
fn nearly_rust() -> impl Strategy<Value = String> {
    let fragments = "#[test]|#[cfg(test)]|#![cfg(test)]|mod tests {|mod a;|mod tests;|}|{|fn a() {}|\
        fn é() { a() }|use super::{a, b::*};|use a as b;|/// ```\n|//! ```\n|impl A {|cfg!(test)|\
        #[path = \"lib.rs\"]|m! { #[test] }|;|\"|\u{feff}|\r\n|include!(\"a.rs\");";
    let fragment = prop::sample::select(fragments.split('|').collect::<Vec<_>>());
    prop::collection::vec(fragment, 0..16).prop_map(|fragments| fragments.join(" "))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_source_makes_a_graft_or_a_control_panic(texts in prop::collection::vec(nearly_rust(), 5)) {
        let old = tree(&[("src/lib.rs", &texts[0]), ("src/a.rs", &texts[1])]);
        let new = tree(&[("src/lib.rs", &texts[2]), ("src/a/mod.rs", &texts[3]), ("src/tests.rs", &texts[4])]);
        for direction in [Direction::OriginalTests, Direction::NewTests] {
            prop_assert!(combine(direction, &old, &new).contains_key(Path::new("src/lib.rs")));
            prop_assert!(combine(direction, &new, &old).contains_key(Path::new("src/lib.rs")));
        }
        prop_assert!(plant(&new).iter().all(|(path, planted)| planted.len() > new[path].len()));
    }

    #[test]
    fn no_record_makes_the_reader_panic_or_pass_a_test_that_was_not_logged(
        kind in "binary|nextest|doc|ignored|.{0,3}",
        about in "((sources|folder|status|test|harness) [./a-z0 é\\\\]{0,6}\n){0,5}",
        log in "((ok|failed:|ignored|[b-z ]{0,5}) ?[bé]?\n?){0,5}",
        output in "((running [0-9]{1,12} tests|test [ab] \\(line 9{1,12}\\) \\.\\.\\. ok|failures:|test result: |---- a stdout ----|.{0,9})\n){0,8}",
    ) {
        let about = format!("kind {kind}\n{about}");
        let files = [("1-1.about", &*about), ("1-1.list", "test a\n"), ("1-1.log", &log), ("1-1.output", &output)];
        if let (Ok(found), "binary") = (records::try_read(&files), &*kind) {
            prop_assert!(records::outcomes(&found[0]).iter().all(|(_, outcome)| *outcome != Outcome::Passed));
        }
    }
}
