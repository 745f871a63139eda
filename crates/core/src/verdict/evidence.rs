//! What one run of the test command showed, test by test.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::TestCounts;

/// One run of the test command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub ending: Ending,
    pub invocations: Vec<Invocation>,
    /// Why a report is no evidence: it is missing, malformed or too large.
    pub faults: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    TimedOut,
    /// How it ended, as text that completes the sentence "The test command …".
    Stopped(String),
}

impl Evidence {
    pub fn tests(&self) -> impl Iterator<Item = &TestResult> {
        self.invocations.iter().flat_map(|invocation| &invocation.tests)
    }

    pub fn failed(&self) -> impl Iterator<Item = &TestResult> {
        self.tests().filter(|test| test.outcome == Outcome::Failed)
    }

    pub fn errors(&self) -> impl Iterator<Item = &LoadError> {
        self.invocations.iter().flat_map(|invocation| &invocation.errors)
    }

    pub fn runners(&self) -> Vec<String> {
        let names = self.invocations.iter().map(|invocation| invocation.runner.clone());
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn exit_code(&self) -> Option<i32> {
        if let Ending::Exited(code) = self.ending { Some(code) } else { None }
    }

    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    pub fn counts(&self) -> TestCounts {
        let mut counts = TestCounts::default();
        for test in self.tests() {
            *match test.outcome {
                Outcome::Passed => &mut counts.passed,
                Outcome::Failed => &mut counts.failed,
                Outcome::Skipped | Outcome::PassedUnexpectedly => &mut counts.skipped,
            } += 1;
        }
        counts
    }

    /// Whether it stopped before every runner had reported, so that any test may be absent.
    pub fn was_cut_short(&self) -> bool {
        self.exit_code().is_none()
            || !self.faults.is_empty()
            || self.invocations.iter().any(|invocation| !invocation.complete)
            || (self.invocations.is_empty() && !self.succeeded())
    }

    /// Whether every test that the command has was loaded and reported.
    pub fn is_whole(&self) -> bool {
        !self.was_cut_short() && self.errors().next().is_none()
    }

    /// Whether something went wrong that would have kept this test from running.
    pub fn could_not_load(&self, test: &TestResult) -> bool {
        self.was_cut_short() || self.errors().any(|error| error.covers(test))
    }
}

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

    /// Whether the id contains `entry`, as it stands or with dots for its separators, which is
    /// how Python's and Java's own tools name a test.
    pub fn is_named_by(&self, entry: &str) -> bool {
        let dotted = || self.id.replace(".py::", ".").replace("::", ".").replace('/', ".");
        let entry = entry.trim_start_matches("./");
        self.id.contains(entry) || (entry.contains('.') && dotted().contains(entry))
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
    pub fn covers(&self, test: &TestResult) -> bool {
        test.id.starts_with(&self.scope) || (self.file.is_some() && self.file == test.file)
    }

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
