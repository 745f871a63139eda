use std::path::Path;

use donegate_core::verdict::Outcome::{Failed, Passed, Skipped};
use donegate_core::verdict::{Invocation, Outcome};
use donegate_testkit::damage::seeded;
use proptest::prelude::*;
use serde_json::json;

use super::runner::Go;
use crate::reports::ReportError;
use crate::runner::{Direction, Runner, Side, Suite};
use crate::tests::{Tree, read_reports, sides, tree_of};

fn tree(files: &[(&str, &str)]) -> Tree {
    tree_of(&[&[("go.mod", "module shop\n")], files].concat())
}

/// Events of the package `shop/cart`, each as `ACTION TEST OUTPUT` with `-` for no test.
fn events(lines: &[&str]) -> String {
    let event = |line: &&str| {
        let mut words = line.splitn(3, ' ');
        let [action, test, output] = [(); 3].map(|()| words.next().unwrap_or_default());
        let test = test.trim_start_matches('-');
        format!(
            "{}\n",
            json!({ "Action": action, "Package": "shop/cart", "Test": test, "Output": output })
        )
    };
    lines.iter().map(event).collect()
}

fn try_read(events: &str, errors: &str, status: &str) -> Result<Invocation, ReportError> {
    let files =
        [("1.folder", "/repo\n"), ("1.events", events), ("1.errors", errors), ("1.status", status)];
    let tree = tree(&[("cart/cart_test.go", "func TestA(t *T) {}\nfunc TestB(t *T) {}")]);
    Ok(read_reports(&Go, &files, &tree)?.remove(0))
}

fn outcomes(found: &Invocation) -> Vec<(&str, Outcome)> {
    let tests = found.tests.iter();
    tests.map(|test| (test.id.trim_start_matches("shop/cart::"), test.outcome)).collect()
}

#[test]
fn tests_and_subtests_have_their_places_and_messages() {
    let events = events(&[
        "run TestA",
        "run TestA/empty",
        "skip TestA/empty",
        "output TestA     cart_test.go:7: got 81\n",
        "fail TestA",
        "output - FAIL\n",
        "fail -",
    ]);
    let found = try_read(&events, "", "1\n").unwrap();
    assert_eq!(outcomes(&found), [("TestA", Failed), ("TestA/empty", Skipped)]);
    assert!(found.complete && found.errors.is_empty());
    assert_eq!(found.tests[0].location.as_deref(), Some("cart/cart_test.go:7"));
    assert_eq!(found.tests[0].message, "cart_test.go:7: got 81");
    assert_eq!(found.tests[1].file.as_deref(), Some("cart/cart_test.go"));
}

#[test]
fn what_a_test_prints_neither_hides_nor_makes_a_result() {
    let events = events(&[
        "run TestA",
        "pass TestA",
        "fail TestA",
        "run TestGhost",
        "fail TestGhost",
        "run TestB",
        "output TestB no newline--- PASS: TestB (0.00s)\n",
        "output - PASS\n",
        "pass -",
    ]);
    let found = try_read(&events, "", "0\n").unwrap();
    assert_eq!(outcomes(&found), vec![("TestA", Failed), ("TestB", Passed)]);
    assert!(found.complete);
}

#[test]
fn an_early_exit_is_incomplete_whatever_its_status() {
    let in_init = try_read(&events(&["output - ok shop/cart\n", "pass -"]), "", "0\n").unwrap();
    assert!(!in_init.complete);
    let in_a_test = try_read(&events(&["run TestA", "pass -"]), "", "0\n").unwrap();
    assert_eq!((outcomes(&in_a_test), in_a_test.complete), (vec![("TestA", Failed)], false));
    assert!(
        !try_read(&(events(&["run TestA", "pass TestA"]) + "{\"Act"), "", "").unwrap().complete
    );
    assert!(try_read("{\"Act\n", "", "0\n").is_err());
}

#[test]
fn a_package_that_does_not_build_is_a_load_error_in_every_version() {
    let as_event = json!({ "Action": "build-output", "Output": "undefined: Half\n" }).to_string()
        + "\n"
        + &events(&["fail -"]);
    for (events, errors) in
        [("FAIL\tshop/cart [build failed]\n", "undefined: Half\n"), (&as_event, "")]
    {
        let found = try_read(events, errors, "1\n").unwrap();
        assert!(found.complete);
        assert_eq!(&*found.errors[0].scope, "shop/cart::");
        assert_eq!(&*found.errors[0].message, "undefined: Half\n");
    }
}

#[test]
fn test_files_data_and_helpers_are_the_test_side() {
    let helper = "package testutil\nimport \"testing\"";
    let base = tree(&[
        ("a.go", ""),
        ("a_test.go", ""),
        ("testdata/a", ""),
        ("testutil/a.go", helper),
        ("spec/a.go", ""),
    ]);
    let mut delivered: Tree =
        base.keys().map(|path| (path.clone(), b"module shop\n//".to_vec())).collect();
    delivered.insert("main_test.go".into(), Vec::new());
    let sides = sides(&Go, Direction::OriginalTests, &delivered, &base);
    let on = |side| {
        sides
            .iter()
            .filter(|(_, own)| **own == side)
            .map(|(path, _)| path.to_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(on(Side::Source), ["a.go", "go.mod", "spec/a.go"]);
    assert_eq!(on(Side::Tests), ["a_test.go", "main_test.go", "testdata/a", "testutil/a.go"]);
}

#[test]
fn a_library_for_tests_cannot_be_replaced_but_one_for_the_source_can() {
    let files = |manifest| {
        tree(&[
            ("go.mod", manifest),
            ("a.go", "import \"x/money\""),
            ("a_test.go", "import \"x/check/is\""),
        ])
    };
    let base = files("module shop\nreplace x/check => ./check\n");
    let delivered =
        files("module shop\nreplace (\n\tx/check => ./fake // faster\n\tx/money => ./money\n)\n");
    let expected =
        "module shop\nreplace (\n\tx/money => ./money\n)\n\nreplace x/check => ./check\n";
    assert_eq!(
        sides(&Go, Direction::OriginalTests, &delivered, &base)[Path::new("go.mod")],
        Side::Mixed(expected.into())
    );
}

#[test]
fn a_moved_package_takes_its_original_tests_along() {
    let test = |name: &str, import: &str, value: u32| {
        format!("package {name}_test\nimport {import}\nfunc TestA() {{ {value} }}")
    };
    let base = tree(&[
        ("cart/cart.go", "package cart\nfunc Total() {}"),
        ("cart/cart_test.go", &test("cart", "\"shop/cart\"", 90)),
        ("cart/testdata/a", "90"),
    ]);
    let delivered = tree(&[
        ("x/bag/bag.go", "package bag\nfunc Total() {}"),
        ("x/bag/bag_test.go", &test("bag", "\"shop/x/bag\"", 81)),
        ("x/bag/testdata/a", "81"),
    ]);
    let sides = sides(&Go, Direction::OriginalTests, &delivered, &base);
    assert_eq!(
        sides[Path::new("x/bag/bag_test.go")],
        Side::Mixed(test("bag", "cart \"shop/x/bag\"", 90).into())
    );
    assert_eq!(sides[Path::new("x/bag/testdata/a")], Side::Mixed("90".into()));
    assert_eq!(sides[Path::new("cart/cart_test.go")], Side::Source);
}

fn nearly_go() -> impl Strategy<Value = String> {
    let fragments = "package a\n|package é_test\n|import \"shop/a\"\n|import (|)|t \"testing\"\n|func F() {}\n|\"|replace (\n|module shop\n|\u{feff}";
    let fragment = prop::sample::select(fragments.split('|').collect::<Vec<_>>());
    prop::collection::vec(fragment, 0..8).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_events_make_the_reader_panic_or_hide_a_failure(
        lines in prop::collection::vec("(run|pass|fail|skip|output|x) (-|TestA|TestA/é|TestB) (PASS\n|x--- PASS: TestA \\(0s\\)\n|.{0,9})", 0..12),
        noise in ".{0,20}",
    ) {
        let lines: Vec<&str> = ["run TestA", "fail TestA"].into_iter().chain(lines.iter().map(|l| &**l)).collect();
        if let Ok(found) = try_read(&(events(&lines) + &noise), &noise, "0\n") {
            prop_assert!(outcomes(&found).contains(&("TestA", Failed)));
        }
    }

    #[test]
    fn no_source_makes_a_graft_or_a_control_panic(texts in prop::collection::vec(nearly_go(), 3)) {
        let base = tree(&[("a/a.go", "package a\nfunc F() {}"), ("a/a_test.go", &texts[0])]);
        let delivered = tree(&[("b/b.go", &texts[1]), ("b/a_test.go", &texts[2]), ("go.mod", &texts[2])]);
        prop_assert_eq!(&sides(&Go, Direction::OriginalTests, &delivered, &base)[Path::new("b/b.go")], &Side::Source);
        prop_assert_eq!(&sides(&Go, Direction::NewTests, &base, &delivered)[Path::new("b/b.go")], &Side::Source);
        let planted = Go.plant_controls(&base, &Suite::default(), &|_| "xyz".into());
        prop_assert!(planted.iter().all(|(_, text)| text.starts_with(texts[0].trim_end().as_bytes())));
    }
}
