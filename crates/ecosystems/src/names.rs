//! The one vocabulary of file and folder names that suggest tests. A name is the weakest evidence,
//! so the classifier consults it last.

use std::ffi::OsStr;
use std::path::Path;

/// What a name suggests about a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Test,
    /// Data that only tests have a use for.
    TestData,
    /// A script whose job is to pass or fail. Only the first word of its name counts.
    Checker,
    ExpectedOutput,
    /// A helper that supplies values to tests, and so need not contain an assertion.
    Fixture,
    /// Possibly a helper of tests. Ordinary source has such names too.
    Helper,
    /// Possibly test data. The product may ship such files too.
    Data,
    /// Code that is written for tests, such as a mock.
    TestSupport,
    Documentation,
}

type Names = &'static [&'static str];

impl Hint {
    /// The words of a file's name, the names of folders, and the extensions that give the hint.
    #[rustfmt::skip]
    fn vocabulary(self) -> [Names; 3] {
        match self {
            Self::Test => [
                &["test", "tests", "spec", "specs", "runtests", "selftest", "unittest", "unittests",
                  "bats"],
                &["test", "tests", "spec", "specs", "t", "__tests__", "__mocks__"], &[]],
            Self::TestData => [
                &[], &["testdata", "test_data", "test-data", "__fixtures__", "__snapshots__"], &[]],
            Self::Checker => [&["check", "checks", "verify", "ci", "lint", "assert", "smoke"], &[], &[]],
            Self::ExpectedOutput => [
                &["expected", "golden", "goldens", "snap", "approved", "want"],
                &["expected", "golden", "goldens", "snapshots", "fixtures", "test_fixtures"],
                &["ans", "gold", "ref", "stdout"]],
            Self::Fixture => [
                &["cases", "fixture", "fixtures", "testutil", "testutils", "testlib"], &[], &[]],
            Self::Helper => [
                &["helper", "helpers", "util", "utils", "support", "testing", "assert", "asserts",
                  "assertions", "matchers", "common", "test"],
                &["testing", "helpers", "support", "testutils", "test_utils"], &[]],
            Self::Data => [
                &[], &["data", "cases", "samples", "outputs", "vectors"],
                &["csv", "json", "out", "tsv", "txt", "xml", "yaml", "yml"]],
            Self::TestSupport => [
                &["test", "tests", "testing", "testutil", "testutils", "spec", "specs", "mock",
                  "mocks", "fixture", "fixtures", "stub", "stubs", "fake", "fakes", "expected",
                  "golden", "goldens"],
                &["testing", "e2e"], &[]],
            Self::Documentation => [
                &["readme", "changelog", "changes", "history", "news", "license", "licence",
                  "copying", "authors", "contributors", "contributing", "notice"],
                &["doc", "docs", "documentation", "man"], &[]],
        }
    }

    /// Whether the path gives the hint, by the file's name or by a folder above it.
    pub fn matches(self, path: &Path) -> bool {
        let by_extension = path.extension().is_some_and(|it| is_among(it, self.vocabulary()[2]));
        match self {
            Self::Data => by_extension && self.matches_folder(path),
            _ => by_extension || self.matches_file(path) || self.matches_folder(path),
        }
    }

    pub fn matches_file(self, path: &Path) -> bool {
        let name = if self == Self::Checker { path.file_stem() } else { path.file_name() };
        self.is_in(&name.unwrap_or_default().to_string_lossy())
    }

    pub fn matches_folder(self, path: &Path) -> bool {
        path.parent().into_iter().flatten().any(|folder| self.is_folder(folder))
    }

    pub(crate) fn is_folder(self, name: &OsStr) -> bool {
        is_among(name, self.vocabulary()[1])
    }

    /// Whether a word of this name gives the hint.
    pub(crate) fn is_in(self, name: &str) -> bool {
        let counted = if self == Self::Checker { 1 } else { usize::MAX };
        let words = words(name).filter(|word| !word.eq_ignore_ascii_case("run"));
        words.take(counted).any(|word| is_among(word.as_ref(), self.vocabulary()[0]))
    }
}

fn is_among(name: &OsStr, names: Names) -> bool {
    names.iter().any(|it| name.eq_ignore_ascii_case(it))
}

/// `ShopTest.java` has the words `Shop`, `Test` and `java`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphabetic()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let mut pairs = rest.chars().zip(rest.char_indices().skip(1));
            let hump = pairs.find(|(last, (_, next))| last.is_lowercase() && next.is_uppercase());
            let word;
            (word, rest) = rest.split_at(hump.map_or(rest.len(), |(_, (at, _))| at));
            (!word.is_empty()).then_some(word)
        })
    })
}

#[test]
fn each_hint_has_a_path_that_gives_it_and_one_that_does_not() {
    for (hint, matching, other) in [
        (Hint::Test, "src/ShopTest.java", "src/latest.py"),
        (Hint::Test, "Spec/shop.rb", "special/shop.rb"),
        (Hint::TestData, "cart/testdata/a", "cart/testdata"),
        (Hint::Checker, "run_checks.sh", "spell_check.py"),
        (Hint::ExpectedOutput, "sum.ans", "unexpected.txt"),
        (Hint::Fixture, "tax_cases.py", "showcases.py"),
        (Hint::Helper, "support/same.py", "supported.py"),
        (Hint::Data, "data/nets.csv", "data/load.py"),
        (Hint::TestSupport, "mockServer.ts", "hammock.ts"),
        (Hint::Documentation, "LICENSE-MIT", "requirements.txt"),
    ] {
        assert!(hint.matches(matching.as_ref()) && !hint.matches(other.as_ref()), "{matching}");
    }
}
