//! A run's status, and why it ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The verifier passed exactly the run's tree.
    Verified,
    Failed,
    /// For a person.
    Waiting,
    Running,
    /// Its process is gone, and it can be resumed.
    Interrupted,
    Cancelled,
    /// The sandbox, the store, the provider or the test command was unusable.
    Error,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    Verified,
    /// The change that `check` judged did not pass.
    Rejected,
    /// The run was part of an ablation, and reached its end.
    Ablated,
    NoProgress,
    GaveUp,
    Cancelled,
    Error,
    // The budgets, under the names of their settings.
    Attempts,
    Steps,
    Time,
    Tokens,
    CostUsd,
    ToolCalls,
    RiskyActions,
}

impl StopReason {
    pub(crate) fn status(self) -> Status {
        match self {
            Self::Verified => Status::Verified,
            Self::Cancelled => Status::Cancelled,
            Self::Error => Status::Error,
            _ => Status::Failed,
        }
    }

    /// Whether this is the name of a `[budget]` setting that ran out.
    pub fn is_budget(self) -> bool {
        self >= Self::Attempts
    }
}

display_as_serialized!(StopReason);

display_as_serialized!(Status);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: StopReason,
    /// For a person.
    pub message: String,
}
