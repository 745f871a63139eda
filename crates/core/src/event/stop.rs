//! A run's status, and why it ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The verifier passed exactly the run's tree.
    Verified,
    /// Nothing is known to be wrong, and a person must judge the verdict's findings.
    NeedsReview,
    /// A person has accepted those findings. That is never called verified.
    Accepted,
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
    NeedsReview,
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

impl Status {
    /// Whether the change may be applied and delivered.
    pub fn may_land(self) -> bool {
        matches!(self, Self::Verified | Self::Accepted)
    }

    /// Whether the verdict was `review`, accepted since or not.
    pub fn went_to_review(self) -> bool {
        matches!(self, Self::NeedsReview | Self::Accepted)
    }
}

impl StopReason {
    pub(crate) fn status(self) -> Status {
        match self {
            Self::Verified => Status::Verified,
            Self::NeedsReview => Status::NeedsReview,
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
