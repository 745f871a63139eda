//! The reviewer's opinion of a change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::verdict::{Finding, FindingKind, Verification};

/// A model's opinion of a change that passed its tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Review {
    pub model: String,
    pub summary: String,
    pub findings: Vec<ReviewFinding>,
    /// False if the diff was too long for the model to see all of it.
    pub saw_whole_diff: bool,
    /// The criteria that it could not check, for that reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReviewFinding {
    pub message: String,
    pub blocking: bool,
}

impl Review {
    pub(crate) fn apply_to(&self, verification: &mut Verification) {
        for finding in self.findings.iter().filter(|finding| finding.blocking) {
            let message = format!("The reviewer objects: {}", finding.message);
            verification.add(Finding::new(FindingKind::Review, message));
        }
        for criterion in &self.unchecked {
            let why = "The diff was too long for the reviewer to read all of it.";
            verification.add(Finding::unchecked(criterion, why));
        }
    }
}

impl std::fmt::Display for Review {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let part = if self.saw_whole_diff { "" } else { ", which saw only a part of the diff" };
        write!(f, "{}{part}: {}", self.model, self.summary)?;
        self.findings.iter().try_for_each(|finding| {
            write!(f, "\n- {}{}", if finding.blocking { "Blocks: " } else { "" }, finding.message)
        })
    }
}
