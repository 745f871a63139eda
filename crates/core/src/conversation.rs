//! A conversation with a model, in no vendor's format.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Everything that one model call sees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub system: String,
    pub tools: Vec<ToolDefinition>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
    },
    Assistant(Reply),
    /// Follows the reply that made the call, before any other kind of message.
    ToolResult {
        call_id: String,
        text: String,
        is_error: bool,
    },
}

/// A model's finished turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    /// Their ids are never empty, and differ within the reply.
    pub calls: Vec<ToolCall>,
    pub ending: Ending,
    /// Why the provider withheld it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld_for: Option<String>,
    /// The provider's own content blocks, sent back verbatim to the model that wrote them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

impl Reply {
    /// A finished reply in words, with no call.
    pub(crate) fn is_text_only(&self) -> bool {
        self.ending == Ending::Complete && self.calls.is_empty() && !self.text.trim().is_empty()
    }

    /// Its size without the provider's own blocks.
    pub(crate) fn bytes(&self) -> usize {
        let calls =
            self.calls.iter().map(|call| call.id.len() + call.name.len() + call.arguments.len());
        self.text.len() + calls.sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub api: Api,
    pub model: String,
    pub blocks: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
}

/// Why the model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The only ending whose calls may run.
    #[default]
    Complete,
    /// It reached its output cap or the end of its window.
    Length,
    /// The provider paused the turn, and goes on when it is sent back.
    Paused,
    /// The provider discarded the turn, and may take another.
    Withheld,
}

/// Token counts by their price, whichever convention the vendor reports in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour or more, and costs more.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_long: u64,
    pub output: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Tokens {
    /// The size of the request, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }
}

/// A model call that gave no finished reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelFault {
    pub kind: FaultKind,
    /// For a person: the endpoint, the cause and what to do. Never holds a key.
    pub message: String,
    /// How long the provider asked us to wait.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    /// The model's real window in tokens, where an overflow names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
}

impl ModelFault {
    /// Enough retries to span about 15 seconds, for when a longer wait is not worth it.
    pub const FEW_RETRIES: u32 = 5;

    /// How long to wait before a retry, after `in_a_row` consecutive faults.
    pub fn pause(&self, in_a_row: u32) -> Duration {
        /// How often `retry_after` is trusted. A provider that keeps naming short waits is down.
        const TRUSTED: u32 = 10;
        let doubled = |faults: u32| match faults {
            0 => Duration::ZERO,
            _ => (Duration::from_millis(250) * (1 << faults.min(7))).min(Duration::from_secs(30)),
        };
        match self.retry_after {
            Some(asked) => asked.max(doubled(in_a_row.saturating_sub(TRUSTED))),
            None => doubled(in_a_row.max(1)),
        }
    }

    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, window: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// No connection could be made.
    Unreachable,
    /// A rate limit, an overload or a server error.
    Busy,
    /// The reply broke off, fell silent or could not be read.
    Cut,
    /// The request does not fit the model's window.
    Overflow,
    /// The key is missing, wrong or without rights.
    Unauthorized,
    /// The account has no credit left.
    OutOfCredit,
    /// The provider will never accept this request.
    Rejected,
}

impl FaultKind {
    /// Whether the same request may succeed later.
    pub fn is_transient(self) -> bool {
        match self {
            Self::Unreachable | Self::Busy | Self::Cut => true,
            Self::Overflow | Self::Unauthorized | Self::OutOfCredit | Self::Rejected => false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
}

impl Api {
    /// Whether an endpoint of this kind takes requests in the format `asked`.
    pub fn serves(self, asked: Self) -> bool {
        match self {
            Self::OpenaiChat | Self::OpenaiResponses => {
                matches!(asked, Self::OpenaiChat | Self::OpenaiResponses)
            }
            Self::Anthropic => asked == self,
            Self::Gemini => matches!(asked, Self::Gemini | Self::OpenaiChat),
        }
    }
}

display_as_serialized!(Api);
