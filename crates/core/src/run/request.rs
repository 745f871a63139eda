//! Requests to a person.

use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Event, Refused, State};
use crate::agent::CallRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRequest {
    /// From 1 within the run.
    pub request: u32,
    pub subject: Subject,
    pub kind: RequestKind,
    /// All that the person decides on.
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

impl std::fmt::Display for RequestKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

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
    /// Why this is a no, if it is one.
    pub(super) fn refusal(&self) -> Option<String> {
        Some(match self {
            Self::Approved { .. } | Self::Answered { .. } => return None,
            Self::Denied { reason: Some(reason), .. } => format!("The user denied this: {reason}"),
            Self::Denied { reason: None, .. } => "The user denied this.".into(),
            Self::Withdrawn => "The request was withdrawn before anyone answered.".into(),
            Self::Expired => "Nobody answered in time, which counts as a denial.".into(),
        })
    }

    /// What to tell the model if this is a no.
    pub(crate) fn denial(&self) -> Option<String> {
        let cause = self.refusal()?;
        if *self == Self::Withdrawn {
            return Some(cause);
        }
        Some(format!("{cause}\nDo not ask again. Go on without it, or give up and say why."))
    }
}

impl OpenRequest {
    pub(super) fn has_expired(&self, now: SystemTime) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }
}

impl State {
    pub(crate) fn ask(&self, subject: Subject, kind: RequestKind, preview: String) -> Event {
        let request = self.requests_made + 1;
        Event::RequestOpen(OpenRequest { request, subject, kind, preview, expires_at: None })
    }

    /// A request's time runs from when it is logged, which may be long after the last event.
    pub(super) fn with_expiry(&self, mut event: Event, now: SystemTime) -> Event {
        if let Event::RequestOpen(open) = &mut event {
            let lifetime = self.settings.approvals.expire_after;
            open.expires_at = lifetime.and_then(|lifetime| now.checked_add(lifetime));
        }
        event
    }

    pub(super) fn may_resolve(
        &self,
        request: u32,
        resolution: &Resolution,
        now: SystemTime,
    ) -> Result<(), Refused> {
        let open = self.requests.get(&request).ok_or(Refused::NoSuchRequest)?;
        match (open.kind == RequestKind::Question, resolution) {
            _ if self.stop.is_some() => Err(Refused::Finished),
            _ if open.has_expired(now) => Err(Refused::Expired),
            (true, Resolution::Approved { .. }) => Err(Refused::NeedsAnswer),
            (false, Resolution::Answered { .. }) => Err(Refused::NeedsDecision),
            _ => Ok(()),
        }
    }

    pub(super) fn expire_request(&self, now: SystemTime) -> Option<Vec<Event>> {
        let request = self.requests.values().find(|open| open.has_expired(now))?.request;
        Some(vec![Event::RequestClose { request, resolution: Resolution::Expired }])
    }
}
