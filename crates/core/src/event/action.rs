//! The stored vocabulary of risky actions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MergeVerdict;
use crate::settings::Delivery;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    /// One of the user's `[actions]`, called by the model.
    Custom(String),
    /// A step of `[deliver]`, taken by the harness after a pass.
    Delivery(Delivery),
}

impl fmt::Display for ActionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Custom(name) => f.write_str(name),
            Self::Delivery(delivery) => delivery.serialize(f),
        }
    }
}

/// What a commit would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub text: String,
    /// What a delivery would write.
    pub git_commit: Option<String>,
    /// The verdict on that commit, if it merges the change onto a branch that has moved.
    pub merge: Option<MergeVerdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub ending: CommitEnding,
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommitEnding {
    Succeeded,
    Failed,
    /// Interrupted by a crash, a time-out or a lost connection.
    CutOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Present,
    Absent,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActionOutcome {
    /// The real system confirmed it.
    Done,
    Denied,
    Failed,
    /// It failed, and the compensating command ran.
    Compensated,
    /// It may or may not have happened.
    Unknown,
}

display_as_serialized!(ActionOutcome);
