//! One tool call, from the reply that made it to its one result.

use serde_json::Value;

use crate::agent::moves::Move;
use crate::agent::{Access, CallRef};
use crate::conversation::ToolCall;
use crate::digest::Digest;
use crate::event::{Event, RequestKind, Resolution};
use crate::text::one_line;

#[derive(Clone, Debug)]
pub(crate) struct OpenCall {
    pub(crate) id: CallRef,
    pub(crate) written: ToolCall,
    /// Read by the tool's schema, or why they are no JSON object.
    pub(super) arguments: Result<Value, String>,
    /// `None` for a tool that the thread does not have.
    pub(crate) access: Option<Access>,
    pub(crate) stage: CallState,
    /// Whether policy or a person refused it, or a part of what it did.
    pub(crate) refused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CallState {
    Queued,
    Running,
    /// Waiting for a person, an action or a sub-agent.
    Held,
    Resolved(RequestKind, Resolution),
    Done {
        text: String,
        is_error: bool,
    },
}

impl OpenCall {
    pub(crate) fn name(&self) -> &str {
        &self.written.name
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.stage, CallState::Done { .. })
    }

    pub(crate) fn arguments(&self) -> Result<Value, String> {
        self.arguments.clone()
    }

    /// Equal for calls with the same tool and arguments, however they are spaced or ordered.
    pub(crate) fn signature(&self) -> Digest {
        let arguments = self.arguments().unwrap_or_else(|_| self.written.arguments.clone().into());
        Digest::of_json(Value::Array(vec![self.name().into(), arguments]))
    }

    /// The argument that says most about the call, for people.
    pub(crate) fn summary(&self) -> String {
        const KEY_ARGUMENTS: &[&str] = &[
            "command", "pattern", "path", "name", "task", "question", "summary", "reason", "text",
        ];
        let arguments = self.arguments().unwrap_or_default();
        match KEY_ARGUMENTS.iter().find_map(|name| arguments.get(name)) {
            Some(Value::String(text)) => one_line(text, 200),
            Some(other) => one_line(&other.to_string(), 200),
            None => String::new(),
        }
    }

    pub(crate) fn start(&self, risky: bool) -> Event {
        let name = one_line(self.name(), 64);
        Event::ToolCall { call: self.id, name, summary: self.summary(), risky }
    }

    pub(crate) fn only_reads(&self) -> bool {
        let is_research = matches!(self.as_move(), Some(Move::Delegate { write: false, .. }));
        matches!(self.access, Some(Access::Read | Access::Lookup)) || is_research
    }

    pub(crate) fn as_move(&self) -> Option<Move> {
        let arguments = self.arguments().ok().filter(|_| self.access == Some(Access::Move))?;
        Move::parse(self.name(), arguments).ok()
    }
}
