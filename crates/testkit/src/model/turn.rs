//! What the scripted model does with one request.

use std::time::Duration;

use donegate_core::conversation::Tokens;
use serde_json::{Value, json};

use crate::http::{Delivery, sse_frame};

#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub(super) thinking: Option<String>,
    pub(super) text: String,
    /// Names and arguments.
    pub(super) calls: Vec<(String, String)>,
    pub(super) usage: Option<Tokens>,
    pub(super) at_output_cap: bool,
    pub(super) unstreamed: bool,
    pub(super) status: Option<u16>,
    /// A content type and a body, in place of what the rest would give.
    pub(super) raw: Option<(String, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) delay: Duration,
    pub(super) delivery: Delivery,
}

impl Turn {
    /// A text reply, which may be empty.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A tool call. `arguments` is a `json!` value, or any text for a malformed call.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(name, arguments)
    }

    pub fn sh(command: &str) -> Self {
        Self::call("run_command", json!({"command": command}))
    }

    pub fn finish() -> Self {
        Self::call("finish", json!({"summary": "The work is done."}))
    }

    /// An HTTP error, with the API's usual body for that status.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// Exactly this answer, for playing a server's quirks.
    pub fn raw(status: u16, content_type: &str, body: impl ToString) -> Self {
        Self { raw: Some((content_type.to_owned(), body.to_string())), ..Self::status(status) }
    }

    /// Exactly these events, as a stream.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let body: String = events.into_iter().map(|event| sse_frame(&event)).collect();
        Self::raw(200, "text/event-stream", body)
    }

    /// No answer at all, until the client hangs up.
    pub fn silence() -> Self {
        Self { delivery: Delivery::Never, ..Self::default() }
    }

    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.to_owned(), arguments.to_string()));
        self
    }

    /// Starts the reply with signed thinking, which is refused if it comes back altered.
    pub fn thinking(self, thinking: impl Into<String>) -> Self {
        Self { thinking: Some(thinking.into()), ..self }
    }

    /// Reported in the API's own convention. By default the input is a quarter of the bytes.
    pub fn usage(self, tokens: Tokens) -> Self {
        Self { usage: Some(tokens), ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Says that the reply stopped at its output cap.
    pub fn at_output_cap(self) -> Self {
        Self { at_output_cap: true, ..self }
    }

    /// Answers with one JSON document, even to a request for a stream.
    pub fn unstreamed(self) -> Self {
        Self { unstreamed: true, ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends the answer a byte at a time.
    pub fn trickled(self) -> Self {
        Self { delivery: Delivery::Trickled, ..self }
    }

    /// Drops the connection after the content, before the events that end a reply.
    pub fn cut(self) -> Self {
        Self { delivery: Delivery::Cut, ..self }
    }

    /// Stops where [`Turn::cut`] does, but keeps the connection open.
    pub fn stalled(self) -> Self {
        Self { delivery: Delivery::Stalled, ..self }
    }
}
