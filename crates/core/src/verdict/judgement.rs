//! The result of applying the rule to one test run.

use super::{Failure, Finding, FindingKind, Outcome, TestChange, TestResult, count, some_of};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgement {
    /// Empty if the run keeps the rule.
    pub findings: Vec<Finding>,
    pub failures: Vec<Failure>,
    /// Targets that pass.
    pub fixed: Vec<String>,
    /// Targets that pass, and that the earlier run could not even load.
    pub loaded: Vec<String>,
    /// Skipped tests in the files that now load. The change may or may not have caused the skip.
    pub skipped_once_loaded: Vec<String>,
    /// Tests that the earlier run did not have.
    pub added: Vec<String>,
    /// Tests that are gone, or have another id.
    pub changes: Vec<TestChange>,
    /// Failures that are allowed.
    pub tolerated: Vec<String>,
    /// Tests that passed before and fail now.
    pub regressed: Vec<String>,
    /// A test is missing and a new one is in its group, so its id may vary from run to run.
    pub ids_may_vary: bool,
    /// The tests that must pass and do not. Among the delivered tests, one that is missing or
    /// skipped is no finding yet: that depends on how its original does.
    pub unmet: Vec<Unmet>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unmet {
    /// As the earlier run reported it, if that had it.
    pub test: TestResult,
    /// `None` if it did not run.
    pub now: Option<Outcome>,
    pub is_target: bool,
}

impl Judgement {
    pub fn holds(&self) -> bool {
        self.findings.is_empty()
    }

    /// Whether a few flaky tests could be all that is wrong. A command may stop at one, and so
    /// leave later tests out.
    pub fn may_be_flaky(&self) -> bool {
        let kinds = [FindingKind::TestsFailed, FindingKind::TestsMissing];
        (1..=5).contains(&self.regressed.len())
            && self.regressed.len() == self.failures.len()
            && self.findings.iter().all(|finding| kinds.contains(&finding.kind))
    }

    pub fn find(&mut self, kind: FindingKind, message: impl AsRef<str>) {
        self.findings.push(Finding::new(kind, message));
    }

    /// One finding for all of `tests`, if there are any.
    pub(super) fn find_tests(&mut self, kind: FindingKind, tests: &[&TestResult], what: &str) {
        if !tests.is_empty() {
            let ids = some_of(tests.iter().map(|test| &test.id));
            self.find(kind, format!("{} {what}: {ids}", count(tests.len(), "test")));
        }
    }
}
