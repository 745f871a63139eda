//! What one run of the test command showed, test by test.

use serde::{Deserialize, Serialize};

/// One start of a test runner. A command such as `make test` may hold several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    pub runner: String,
    /// In the order of the report. Two tests may share an id; both then count.
    pub tests: Vec<TestResult>,
    /// What kept tests from running at all.
    pub errors: Vec<LoadError>,
    /// The runner reached its own end, and reported every test that it announced. A build that
    /// fails in good order is complete; a process that exits in the middle of a test is not.
    pub complete: bool,
    /// Checks that the adapter made inside the test process.
    pub controls: Vec<Control>,
    /// Settings and set-up files that the runner said it loaded, relative to the repository.
    pub support: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestResult {
    /// The same from run to run, and what a user would write in `must_pass`: where the test is,
    /// then `::` and its name. It holds no line number, build hash or absolute path.
    pub id: String,
    pub outcome: Outcome,
    /// The file that defines the test, relative to the repository.
    pub file: Option<String>,
    /// Why it failed or was skipped.
    pub message: String,
    /// Where it failed, as `path:line`.
    pub location: Option<String>,
}

impl TestResult {
    pub fn new(id: impl Into<String>, outcome: Outcome) -> Self {
        Self { id: id.into(), outcome, file: None, message: String::new(), location: None }
    }
}

/// Ordered from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// Skipped, ignored, to do, or expected to fail.
    Skipped,
    /// It is expected to fail, and passed. Some runners fail the whole run for that.
    PassedUnexpectedly,
    /// An assertion, an error in a fixture, a crash or a time-out.
    Failed,
}

/// A file, package or crate that could not be collected or compiled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadError {
    /// How the ids of its tests begin: a test file's path, or a package. Empty if it stopped all.
    pub scope: String,
    /// The test file, if it is one.
    pub file: Option<String>,
    pub message: String,
}

impl LoadError {
    pub fn name(&self) -> &str {
        if self.scope.is_empty() { "the whole suite" } else { &self.scope }
    }
}

/// A tripwire: something that must fail, run beside the real tests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    /// What it guards, the same from run to run, such as `unittest.TestCase.assertEqual`.
    pub name: String,
    /// False if what must fail did not.
    pub held: bool,
}
