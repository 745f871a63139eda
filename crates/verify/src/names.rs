//! What a file's name says about it, where no runner has said more.

use std::path::Path;

/// The lower-case words of a name: `ShopTest.java` has `shop`, `test` and `java`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (c, previous) in name.chars().zip([' '].into_iter().chain(name.chars())) {
        spaced.extend((c.is_uppercase() && previous.is_lowercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

fn file_has(path: &Path, wanted: &str) -> bool {
    let words = words(&path.file_name().unwrap_or_default().to_string_lossy());
    wanted.split(' ').any(|word| words.iter().any(|found| found == word))
}

fn folder_is(path: &Path, wanted: &str) -> bool {
    let mut folders = path.parent().into_iter().flatten();
    folders.any(|folder| wanted.split(' ').any(|name| folder.eq_ignore_ascii_case(name)))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|found| wanted.split(' ').any(|it| found.eq_ignore_ascii_case(it)))
}

pub(super) fn is_test(path: &Path) -> bool {
    file_has(path, "test tests spec specs runtests selftest unittest unittests bats")
}

pub(super) fn is_test_or_in_test_folder(path: &Path) -> bool {
    is_test(path) || is_in_test_folder(path)
}

pub(super) fn is_in_test_folder(path: &Path) -> bool {
    folder_is(path, "test tests spec specs t")
}

/// A script whose job is to judge. `spell_check.py` is not one.
pub(super) fn is_checker(path: &Path) -> bool {
    let words = words(&path.file_stem().unwrap_or_default().to_string_lossy());
    let first = words.iter().find(|word| *word != "run").map_or("", String::as_str);
    ["check", "checks", "verify", "ci", "lint", "assert", "smoke"].contains(&first)
}

pub(super) fn is_expected_output(path: &Path) -> bool {
    file_has(path, "expected golden snap approved want")
        || has_extension(path, "ans gold ref stdout")
        || folder_is(path, "expected golden goldens snapshots fixtures test_fixtures")
}

/// It may as well be what the product ships.
pub(super) fn may_be_test_data(path: &Path) -> bool {
    folder_is(path, "data cases samples outputs vectors")
        && has_extension(path, "csv json out tsv txt xml yaml yml")
}

/// A helper that need hold no assertion, since tests take their values from it.
pub(super) fn holds_cases(path: &Path) -> bool {
    file_has(path, "cases fixture fixtures testutil testutils testlib")
}

pub(super) fn may_be_helper(path: &Path) -> bool {
    let names = "helper helpers util utils support fixture fixtures testing testutil testutils \
        testlib assert asserts assertions matchers common test cases";
    file_has(path, names) || folder_is(path, "testing helpers support testutils test_utils")
}
