//! What the verifier records and tells the agent.

use serde::{Deserialize, Serialize};

/// How the tests stood on the untouched base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub exit_code: Option<i32>,
    pub tests: TestCounts,
}

impl Baseline {
    /// What fails now and what a pass will need, for the agent's first prompt.
    pub fn briefing(&self) -> String {
        format!("The test command exits with {:?}.", self.exit_code)
    }
}

/// The verdict on one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub verdict: Verdict,
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// On the delivered tree, without controls.
    pub tests: TestCounts,
    pub findings: Vec<Finding>,
}

impl Verification {
    /// All that the agent may learn of this verdict.
    pub fn feedback(&self) -> Feedback {
        Feedback {
            failure_type: self.findings.first().map(|finding| finding.kind),
            exit_code: self.exit_code,
            stdout: self.stdout.clone(),
            stderr: self.stderr.clone(),
            findings: self.findings.clone(),
        }
    }

    /// What stands between this tree and a pass, one item a line.
    pub fn remaining(&self) -> Vec<String> {
        self.findings.iter().map(|finding| finding.message.clone()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    CouldNotRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    TestsFailed,
    TimedOut,
    /// The reviewer found that a criterion is not met.
    Review,
}

/// A verdict as the agent gets it: JSON for a program, `Display` for a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    /// Absent after a pass.
    pub failure_type: Option<FindingKind>,
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub findings: Vec<Finding>,
}

impl std::fmt::Display for Feedback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for finding in &self.findings {
            writeln!(f, "- {}", finding.message)?;
        }
        write!(f, "{}{}", self.stdout, self.stderr)
    }
}
