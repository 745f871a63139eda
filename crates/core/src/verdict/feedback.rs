//! A verdict as the agent gets it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::strength::first_of;
use super::{
    Failure, FileLines, Finding, FindingKind, Shortlist, Survivor, TestCounts, VerdictNote,
};
use crate::text::clip;

/// JSON for a program, `Display` for a model. It holds nothing of the hidden tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Feedback {
    /// Absent after a pass.
    pub failure_type: Option<FindingKind>,
    /// No finding is a failure. If the change stays as it is, a person decides.
    pub needs_review: bool,
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub tests: TestCounts,
    pub findings: Vec<Finding>,
    pub notes: Vec<VerdictNote>,
    pub failures: Shortlist<Failure>,
    pub untested: Vec<FileLines>,
    pub survivors: Vec<Survivor>,
}

impl Feedback {
    /// About how many bytes its text may take.
    pub const LIMIT: usize = 16_000;
}

impl fmt::Display for Feedback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match self.failure_type {
            Some(kind) if self.needs_review => format!("Needs review ({kind})."),
            Some(kind) => format!("Failed ({kind})."),
            None => "Passed.".into(),
        };
        if self.tests != TestCounts::default() {
            text += &format!(" Tests: {}.", self.tests);
        }
        text.extend(self.exit_code.map(|code| format!(" Exit status {code}.")));
        let findings = self.findings.iter().map(|finding| format!("\n- {}", finding.message));
        let notes = self.notes.iter().map(|note| format!("\n- Note: {}", note.message));
        text += &clip(&findings.chain(notes).collect::<String>(), Self::LIMIT / 3);
        let advice = BTreeSet::from_iter(self.findings.iter().flat_map(|it| &it.advice));
        text.extend(advice.into_iter().map(|advice| format!("\n\n{advice}")));
        if !self.failures.is_empty() {
            let failures = self.failures.lines(Failure::LISTED).join("\n- ");
            text += &format!("\n\nFailures:\n- {}", clip(&failures, Self::LIMIT / 2));
        }
        for (title, lines) in [
            ("No test runs these changed lines", first_of(&self.untested, 10)),
            ("No test notices these wrong edits", first_of(&self.survivors, 10)),
        ] {
            if !lines.is_empty() {
                let lines = clip(&lines.join("\n- "), Self::LIMIT / 16);
                text += &format!("\n\n{title}, which does not block a pass:\n- {lines}");
            }
        }
        if self.failure_type.is_some() && !self.needs_review {
            // Where failures are listed, the output mostly repeats them.
            let room = if self.failures.is_empty() { Self::LIMIT / 4 } else { Self::LIMIT / 16 };
            for (name, output) in [("output", &self.stdout), ("error", &self.stderr)] {
                if !output.trim().is_empty() {
                    text += &format!("\n\nStandard {name}:\n{}", clip(output.trim_end(), room));
                }
            }
        }
        f.write_str(&text)
    }
}
