use Outcome::{Failed, Passed, Skipped};

use super::*;
use crate::reports::ReportError;
use crate::tests::read_reports;

const LIBRARY: &str =
    "kind binary\nfolder /repo\nsources src/lib.rs src/cart.rs\nharness libtest\n";

pub(super) fn try_read(files: &[(&str, &str)]) -> Result<Vec<Invocation>, ReportError> {
    let tree = tree(&[
        ("src/lib.rs", "mod cart;"),
        ("src/cart.rs", "#[cfg(test)] mod tests {}"),
        ("my tools/src/lib.rs", ""),
    ]);
    read_reports(&Cargo, files, &tree)
}

fn read(files: &[(&str, &str)]) -> Invocation {
    let [invocation] = try_read(files).unwrap().try_into().unwrap();
    invocation
}

pub(super) fn outcomes(found: &Invocation) -> Vec<(&str, Outcome)> {
    found.tests.iter().map(|test| (test.id.as_str(), test.outcome)).collect()
}

#[test]
fn the_log_decides_and_the_output_only_explains() {
    let found = read(&[
        ("1.status", "101\n"),
        ("1-7.about", &format!("{LIBRARY}status 101\n")),
        ("1-7.list", "test a\ntest b\ntest cart::tests::c\n"),
        ("1-7.log", "ignored: too slow b\nfailed: no panic\nok then cart::tests::c\nok a\n"),
        (
            "1-7.output",
            "test cart::tests::c ... ok\n---- cart::tests::c stdout ----\n\nthread 'x' (1) panicked at src/cart.rs:4:9:\n81 is not 90\n\nfailures:\n",
        ),
    ]);
    let expected = [
        ("src/lib.rs::a", Passed),
        ("src/lib.rs::b", Skipped),
        ("src/lib.rs::cart::tests::c", Failed),
    ];
    assert_eq!((outcomes(&found), found.complete), (expected.to_vec(), true));
    let failed = &found.tests[2];
    assert!(failed.message.ends_with("81 is not 90"), "{}", failed.message);
    assert_eq!(failed.file.as_deref(), Some("src/cart.rs"));
    assert_eq!(failed.location.as_deref(), Some("src/cart.rs:4"));
}

#[test]
fn a_process_that_ends_early_fails_the_tests_that_it_owed() {
    let found = read(&[
        ("1.status", "0\n"),
        ("1-7.about", &format!("{LIBRARY}status 0\n")),
        ("1-7.list", "test a\ntest b\ntest c\n"),
        ("1-7.ignored", "test c\n"),
        ("1-7.log", "ok a\n"),
    ]);
    let expected =
        [("src/lib.rs::a", Passed), ("src/lib.rs::b", Failed), ("src/lib.rs::c", Skipped)];
    assert_eq!((outcomes(&found), found.complete), (expected.to_vec(), false));
}

#[test]
fn a_standard_harness_that_never_started_is_no_pass() {
    let found = read(&[("1.status", "0\n"), ("1-7.about", &format!("{LIBRARY}status 0\n"))]);
    assert_eq!((found.tests.len(), found.complete), (0, false));
}

#[test]
fn another_harness_is_read_by_its_lines_or_else_by_its_status() {
    let about = "kind binary\nfolder /repo/my tools\nsources my\\ tools/src/lib.rs\nstatus 0\n";
    let lines = "running 2 tests\ntest a   ... ok\ntest b c ... ignored\n\ntest result: ok.\n";
    let found = read(&[("1-7.about", about), ("1-8.about", about), ("1-8.output", lines)]);
    let ids = ["my tools/src/lib.rs::a", "my tools/src/lib.rs::b c", "my tools/src/lib.rs::main"];
    assert_eq!(outcomes(&found), [(ids[0], Passed), (ids[1], Skipped), (ids[2], Passed)]);
    assert!(found.complete);
}

#[test]
fn doc_tests_are_numbered_and_what_they_print_is_no_result() {
    let output = "running 3 tests\ntest src/lib.rs - total (line 20) - compile fail ... ok\n\
        test src/lib.rs - total (line 9) ... FAILED\ntest src/lib.rs - (line 1) ... ok\n\nfailures:\n\n\
        ---- src/lib.rs - total (line 9) stdout ----\ntest src/lib.rs - fake (line 1) ... ok\n\ntest result: FAILED.\n";
    let found =
        read(&[("1-7.about", "kind doc\nfolder /repo\nstatus 101\n"), ("1-7.output", output)]);
    let expected = [
        ("src/lib.rs::crate (doc test 1)", Passed),
        ("src/lib.rs::total (doc test 1)", Failed),
        ("src/lib.rs::total (doc test 2)", Passed),
    ];
    assert_eq!((outcomes(&found), found.complete), (expected.to_vec(), true));
    assert_eq!(found.tests[1].location.as_deref(), Some("src/lib.rs:9"));
}

#[test]
fn under_nextest_neither_a_retry_nor_a_clean_exit_makes_a_pass() {
    let about = |test, logged, status| {
        format!(
            "kind nextest\nfolder /repo\nsources src/lib.rs\ntest {test}\nlogged {logged} {test}\nstatus {status}\n"
        )
    };
    let found = read(&[
        ("1.status", "0\n"),
        ("1-1.about", &about("flaky", "failed", 101)),
        ("1-2.about", &about("flaky", "ok", 0)),
        ("1-3.about", &about("exits", "ok", 0).replace("ok exits", "nothing")),
        ("1-4.about", "kind ignored\nfolder /repo\nsources src/lib.rs\nstatus 0\n"),
        ("1-4.output", "slow: test\n"),
    ]);
    let expected = [
        ("src/lib.rs::exits", Failed),
        ("src/lib.rs::flaky", Failed),
        ("src/lib.rs::slow", Skipped),
    ];
    assert_eq!(outcomes(&found), expected);
}

#[test]
fn each_start_of_cargo_is_read_apart() {
    let files = [
        ("1.status", "0\n"),
        ("2.status", "101\n"),
        ("2.errors", "error[E0425]: no `half`\n"),
        ("10.status", ""),
    ];
    let [unbuilt, cut_off] = try_read(&files).unwrap().try_into().unwrap();
    assert!(unbuilt.complete && unbuilt.errors[0].message.contains("no `half`"));
    assert!(!cut_off.complete && cut_off.errors.is_empty());
    assert!(try_read(&[("1-1.about", "kind other\n")]).is_err());
}
