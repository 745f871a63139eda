//! Requests to a person, and their answers.

use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::CallRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRequest {
    /// From 1 within the run.
    pub request: u32,
    pub subject: Subject,
    pub kind: RequestKind,
    /// The full text that the person approves, denies or answers.
    pub preview: String,
    #[serde(with = "humantime_serde")]
    pub expires_at: Option<SystemTime>,
}

/// What waits for the answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Call(CallRef),
    Action(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RequestKind {
    /// A command under an `ask` rule.
    Command,
    /// A tool that is set to `ask`, or a risky MCP tool.
    Tool,
    /// The model's question, which takes an answer.
    Question,
    /// The model wants to change an existing test.
    TestChange,
    /// A risky action or a delivery, before its commit.
    Action,
    /// A commit failed or its outcome is unknown. Approving tries again; denying leaves it.
    ActionTrouble,
}

display_as_serialized!(RequestKind);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Resolution {
    Approved {
        by: String,
    },
    Denied {
        by: String,
        reason: Option<String>,
    },
    Answered {
        by: String,
        text: String,
    },
    Expired,
    /// The run stopped first.
    Withdrawn,
}

impl Resolution {
    /// The reason for the refusal, or `None` if the request was granted.
    pub(crate) fn refusal(&self) -> Option<String> {
        Some(match self {
            Self::Approved { .. } | Self::Answered { .. } => return None,
            Self::Denied { reason: Some(reason), .. } => format!("The user denied this: {reason}"),
            Self::Denied { reason: None, .. } => "The user denied this.".into(),
            Self::Withdrawn => "The request was withdrawn before anyone answered.".into(),
            Self::Expired => "Nobody answered in time, which counts as a denial.".into(),
        })
    }

    /// The refusal, with advice for the model on how to go on.
    pub(crate) fn denial(&self) -> Option<String> {
        let cause = self.refusal()?;
        if *self == Self::Withdrawn {
            return Some(cause);
        }
        Some(format!("{cause}\nDo not ask again. Go on without it, or give up and say why."))
    }
}

impl OpenRequest {
    pub(crate) fn has_expired(&self, now: SystemTime) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }
}
