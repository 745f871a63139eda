//! The verdict on one tree.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Failure, Feedback, FileLines, Finding, FindingKind, Level, LineCounts, MutantCounts, Shortlist,
    Survivor, VerdictNote,
};
use crate::digest::Digest;

/// The verdict on one tree. Of the hidden tests it holds only whether they passed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verification {
    pub verdict: Verdict,
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// On the delivered tree, without controls.
    pub tests: TestCounts,
    /// Why it is no pass. Failures come first.
    pub findings: Vec<Finding>,
    pub notes: Vec<VerdictNote>,
    /// What shows that the change did something. A failure has none.
    pub proof: Option<Proof>,
    /// The runners that reported tests. With none, the exit status is all the evidence.
    pub runners: Vec<String>,
    /// The failures behind the findings.
    pub failures: Shortlist<Failure>,
    /// Tests that failed before and pass now.
    pub fixed: Shortlist<String>,
    /// What failed in the baseline, and passes on the base now. The change has no credit for it.
    pub recovered: Shortlist<String>,
    /// Tests that the baseline did not have.
    pub added: Shortlist<String>,
    /// New or changed tests that fail on the old source and pass on the new.
    pub proving: Shortlist<String>,
    /// Edited and removed tests come first, and are all listed.
    pub test_changes: Shortlist<TestChange>,
    pub checks: Vec<CheckResult>,
    /// The changed lines of source that no test ran, as far as `changed_lines` were measured.
    pub untested: Vec<FileLines>,
    /// Absent if nothing was measured, as when tests fail.
    pub changed_lines: Option<LineCounts>,
    /// The mutants that no test noticed.
    pub survivors: Vec<Survivor>,
    /// Absent without `verify.mutants`, and after a failure.
    pub mutants: Option<MutantCounts>,
    /// Absent if there are none, or if it did not come to them.
    pub hidden_tests_passed: Option<bool>,
    /// How often the test command ran.
    pub runs: u32,
    /// How many of those runs were to tell whether a test is flaky.
    pub reruns: u32,
    /// The blob with each run's raw reports, and the lists above in full.
    #[schemars(with = "Option<String>")]
    pub reports: Option<Digest>,
}

impl Verification {
    /// Adds a finding. The worst one decides the verdict.
    pub fn add(&mut self, finding: Finding) {
        self.verdict = match (self.verdict, finding.level) {
            (Verdict::Pass, Level::Review) => Verdict::Review,
            (Verdict::Pass | Verdict::Review, Level::Fail) => Verdict::Fail,
            (verdict, _) => verdict,
        };
        self.proof = self.proof.filter(|_| !self.is_refusal());
        let place = self.findings.partition_point(|it| it.level <= finding.level);
        self.findings.insert(place, finding);
    }

    /// Whether it is neither a pass nor a matter for review.
    pub fn is_refusal(&self) -> bool {
        !matches!(self.verdict, Verdict::Pass | Verdict::Review)
    }

    /// Whether an agent could do anything about a review item.
    pub(crate) fn has_advice(&self) -> bool {
        self.findings.iter().any(|finding| finding.advice.is_some())
    }

    /// Whether the only findings, if any, are that nothing changed or that nothing is proved.
    pub fn lacks_at_most_proof(&self) -> bool {
        let kinds = [FindingKind::NoChange, FindingKind::NothingProved];
        self.findings.iter().all(|finding| kinds.contains(&finding.kind))
    }

    /// Whether the change is refused only because its targets now pass without it.
    pub(crate) fn has_lost_its_targets(&self) -> bool {
        self.verdict == Verdict::Fail && !self.recovered.is_empty() && self.lacks_at_most_proof()
    }

    /// All that the agent may learn of this verdict.
    pub fn feedback(&self) -> Feedback {
        let findings = self.findings.iter().filter(|it| it.kind != FindingKind::Criterion);
        Feedback {
            failure_type: self.findings.first().map(|finding| finding.kind),
            needs_review: self.verdict == Verdict::Review,
            exit_code: self.exit_code,
            stdout: self.stdout.clone(),
            stderr: self.stderr.clone(),
            tests: self.tests,
            findings: findings.map(|it| Finding { remedy: None, ..it.clone() }).collect(),
            notes: self.notes.clone(),
            failures: self.failures.clone(),
            untested: self.untested.clone(),
            survivors: self.survivors.clone(),
        }
    }

    /// What stands between this tree and a pass, one item a line.
    pub fn remaining(&self) -> Vec<String> {
        self.findings.iter().map(|finding| finding.headline().into()).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// Nothing is known to be wrong, and a person must judge the findings.
    Review,
    #[default]
    Fail,
    CouldNotRun,
}

/// What shows that the change did something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    FixedTests,
    NewTest,
    HiddenTests,
    ExitStatus,
    RequiredCheck,
    /// Nothing does: the task was a refactoring.
    SameBehaviour,
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FixedTests => "Tests that failed before the change pass with it.",
            Self::NewTest => "A new or edited test fails without the change and passes with it.",
            Self::HiddenTests => "Hidden tests that failed before the change pass with it.",
            Self::ExitStatus => "The test command fails without the change and succeeds with it.",
            Self::RequiredCheck => "A required check fails without the change and passes with it.",
            Self::SameBehaviour => {
                "A refactoring: this proves only that the tests which passed before still pass."
            }
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed)?;
        if self.skipped > 0 { write!(f, ", {} skipped", self.skipped) } else { Ok(()) }
    }
}

/// A change to a file on the test side, or to the id of a test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestChange {
    /// A path, or a test's id.
    pub name: String,
    pub how: Altered,
    /// The settings or a person allowed it, so the original did not judge.
    pub allowed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Altered {
    Added,
    Edited,
    Removed,
    MovedTo(String),
}

impl fmt::Display for TestChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.how {
            Altered::Added => write!(f, "added {}", self.name),
            Altered::Edited => write!(f, "edited {}", self.name),
            Altered::Removed => write!(f, "removed {}", self.name),
            Altered::MovedTo(id) => write!(f, "{} is now {id}", self.name),
        }?;
        if self.allowed { f.write_str(" (allowed)") } else { Ok(()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub name: String,
    pub passed: bool,
    pub advisory: bool,
}

impl fmt::Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = if self.passed { "passed" } else { "failed" };
        write!(f, "{} {outcome}{}", self.name, if self.advisory { " (advisory)" } else { "" })
    }
}
