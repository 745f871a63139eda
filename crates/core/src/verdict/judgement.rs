//! What the rule makes of one run.

use super::finding::count;
use super::{Failure, Finding, FindingKind, TestChange, TestResult, some_of};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgement {
    /// Empty if the run keeps the rule.
    pub findings: Vec<Finding>,
    pub failures: Vec<Failure>,
    /// Targets that pass.
    pub fixed: Vec<String>,
    /// Targets that pass, and that the earlier run could not even load.
    pub loaded: Vec<String>,
    /// Those beside them that are skipped. Nothing tells whether they would be without the change.
    pub skipped_once_loaded: Vec<String>,
    /// Tests that the earlier run did not have.
    pub added: Vec<String>,
    /// Tests that are gone, or have another id.
    pub changes: Vec<TestChange>,
    /// What fails and may.
    pub tolerated: Vec<String>,
    /// Tests that passed before and fail now.
    pub regressed: Vec<String>,
    /// A test is missing, and one that is new stands in its place: the id may be one that varies.
    pub ids_may_vary: bool,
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
