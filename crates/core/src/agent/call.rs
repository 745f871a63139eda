//! One tool call, from the reply that made it to its one result.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Access, ThreadId, stall};
use crate::context::as_data;
use crate::conversation::ToolCall;
use crate::digest::Digest;
use crate::run::{Event, RequestKind, Resolution, State};
use crate::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallRef {
    pub thread: ThreadId,
    /// From 1 within the run.
    pub number: u32,
}

impl CallRef {
    /// A result in the harness's own words.
    pub(crate) fn result(self, text: impl Into<String>, is_error: bool) -> Event {
        let performed = Performed { text: text.into(), is_error, ..Performed::default() };
        Event::ToolResult { call: self, output: performed.into() }
    }

    pub(crate) fn refuse(self, reason: String) -> Vec<Event> {
        let result = self.result(format!("Refused. {reason}"), true);
        vec![Event::Refusal { call: Some(self), reason }, result]
    }
}

/// What a tool did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Performed {
    /// The harness's own words.
    pub text: String,
    /// What a file held or a program printed. The model gets it marked as data.
    pub data: Option<String>,
    pub is_error: bool,
    /// The whole output, if `data` is only a part of it.
    pub full: Option<Digest>,
    /// The file whose present content the model now knows.
    pub file: Option<String>,
    /// Whether it started or waited for a job that still runs.
    pub live: bool,
}

/// A result as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
    /// Equal for results that differ only in timings. Absent if a program printed nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gist: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// Whether a tool gave it, and not the harness in the tool's place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub performed: bool,
}

impl ToolOutput {
    /// The result of a tool that ran, with what policy refused or undid.
    pub fn of(mut performed: Performed, refusals: &[String]) -> Self {
        for reason in refusals {
            performed.text += &format!("\n{reason}");
            performed.is_error = true;
        }
        Self { performed: true, ..performed.into() }
    }
}

impl From<Performed> for ToolOutput {
    fn from(Performed { text, data, is_error, full, file, live }: Performed) -> Self {
        let (text, gist) = match data {
            None => (text.clone(), Some(stall::gist(&text))),
            Some(data) if data.trim().is_empty() => (text, None),
            Some(data) => {
                let shown = format!("{text}\n{}", as_data(&data));
                (shown.trim_start().to_owned(), Some(stall::gist(&data)))
            }
        };
        Self { text, is_error, gist, full, file, live, performed: false }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(super) id: CallRef,
    pub(super) written: ToolCall,
    /// `None` for a tool that the thread does not have.
    pub(super) access: Option<Access>,
    pub(super) stage: Stage,
    /// Whether policy or a person refused it, or a part of what it did.
    pub(super) refused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stage {
    Queued,
    Running,
    /// By a person, an action or a sub-agent.
    Held,
    Resolved(RequestKind, Resolution),
    Done {
        text: String,
        is_error: bool,
    },
}

impl Call {
    pub(super) fn name(&self) -> &str {
        &self.written.name
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done { .. })
    }

    pub(super) fn arguments(&self) -> serde_json::Result<Value> {
        // Models send nothing at all for a tool that takes no arguments.
        let written = Some(self.written.arguments.trim()).filter(|text| !text.is_empty());
        serde_json::from_str::<Map<String, Value>>(written.unwrap_or("{}")).map(Value::Object)
    }

    /// Equal for calls with the same tool and arguments, however they are spaced or ordered.
    pub(super) fn signature(&self) -> Digest {
        let arguments = self.arguments().unwrap_or_else(|_| self.written.arguments.clone().into());
        Digest::of_json(Value::Array(vec![self.name().into(), arguments]))
    }

    /// The argument that says most about the call, for people.
    pub(super) fn summary(&self) -> String {
        const TELLING: &[&str] = &[
            "command", "pattern", "path", "name", "task", "question", "summary", "reason", "text",
        ];
        let arguments = self.arguments().unwrap_or_default();
        match TELLING.iter().find_map(|name| arguments.get(name)) {
            Some(Value::String(text)) => one_line(text, 200),
            Some(other) => one_line(&other.to_string(), 200),
            None => String::new(),
        }
    }

    pub(super) fn start(&self, risky: bool) -> Event {
        let name = one_line(self.name(), 64);
        Event::ToolCall { call: self.id, name, summary: self.summary(), risky }
    }
}

impl State {
    pub(super) fn open_call(&self, id: CallRef) -> Option<&Call> {
        self.threads.get(&id.thread)?.calls.iter().find(|call| call.id == id && !call.is_done())
    }

    /// A call that has no result yet, as the model wrote it.
    pub fn asked(&self, id: CallRef) -> Option<&ToolCall> {
        Some(&self.open_call(id)?.written)
    }

    /// The tool and the arguments of a call that has no result yet.
    pub fn call(&self, id: CallRef) -> Option<(&str, Access, Value)> {
        let call = self.open_call(id)?;
        Some((call.name(), call.access?, call.arguments().ok()?))
    }
}
