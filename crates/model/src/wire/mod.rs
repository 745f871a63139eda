//! The wire formats of the model APIs, with no connection: request bodies out, and replies in.
//!
//! A new format is one file that implements [`Format`], and one line in [`format_of`].

mod anthropic;
mod body_cache;
mod chat;
pub(crate) mod history;
pub(crate) mod limits;
mod problem;
pub(crate) mod receive;
mod responses;

use donegate_core::conversation::{Ending, Request, Tokens, ToolCall};
use donegate_core::settings::{Api, ModelSettings};
use serde_json::Value;

pub(crate) use body_cache::BodyCache;
use history::Turn;
pub(crate) use problem::{Problem, ProviderError};

const BYTES_PER_TOKEN: usize = 4;

pub(crate) fn estimated_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

pub(crate) fn format_of(api: Api) -> &'static dyn Format {
    match api {
        Api::Anthropic => &anthropic::Messages,
        // Gemini's endpoint accepts Chat Completions beside its own format.
        Api::OpenaiChat | Api::Gemini => &chat::Completions,
        Api::OpenaiResponses => &responses::Responses,
    }
}

/// A request's body, with the `body` and `omit_fields` settings applied.
pub(crate) fn body(settings: &ModelSettings, request: &Request) -> Value {
    let mut body = format_of(settings.api).body(settings, request);
    for (field, value) in &settings.body {
        merge(&mut body[field], value);
    }
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|field, _| !settings.omit_fields.contains(field));
    }
    body
}

fn merge(target: &mut Value, extra: &Value) {
    match (target, extra) {
        (Value::Object(target), Value::Object(extra)) => {
            for (field, value) in extra {
                merge(target.entry(field).or_insert(Value::Null), value);
            }
        }
        (target, extra) => *target = extra.clone(),
    }
}

pub(crate) trait Format {
    /// The path below the base URL.
    fn route(&self) -> &'static str;
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }
    fn body(&self, settings: &ModelSettings, request: &Request) -> Value;
    /// The field of the body that lists the conversation.
    fn conversation(&self) -> &'static str {
        "messages"
    }
    /// What a turn adds to that list.
    fn items(&self, settings: &ModelSettings, turn: &Turn) -> Vec<Value>;
    fn reader(&self) -> Box<dyn Reader>;
}

/// Builds one reply from what a server sends.
pub(crate) trait Reader: Send {
    fn event(&mut self, event: &Value, progress: &mut Progress);
    /// Takes a reply that came as one JSON document.
    fn document(&mut self, document: &Value, progress: &mut Progress);
    /// Fails unless the server said that the reply is over.
    fn finish(self: Box<Self>, progress: &Progress) -> Result<Draft, Problem>;
}

pub(crate) struct Draft {
    text: String,
    calls: Vec<ToolCall>,
    ending: Ending,
    /// The provider's finish reason.
    reason: String,
    /// The provider's raw blocks, if they hold more than the text and the calls, such as thinking.
    blocks: Option<Value>,
}

/// How far a call got, from which it is charged whether or not it succeeds.
pub(crate) struct Progress {
    request_bytes: usize,
    reply_bytes: usize,
    pub(crate) reported: Tokens,
    /// The provider accepted the request, and so may bill for it.
    pub(crate) begun: bool,
    /// The stream's last event has come.
    pub(crate) closed: bool,
}

impl Progress {
    pub(crate) fn new(request_bytes: usize) -> Self {
        let reported = Tokens::default();
        Self { request_bytes, reply_bytes: 0, reported, begun: false, closed: false }
    }

    /// Counts output of any kind: text, thinking or a call's arguments.
    pub(crate) fn wrote(&mut self, text: &str) {
        self.reply_bytes += text.len();
    }

    fn estimated_prompt(&self) -> u64 {
        estimated_tokens(self.request_bytes)
    }

    pub(crate) fn charge(&self, finished: bool) -> Tokens {
        let mut tokens = self.reported;
        if self.begun && tokens.prompt() == 0 {
            tokens.input = self.estimated_prompt();
        }
        // In a broken stream, the last reported count misses the output that followed it.
        if tokens.output == 0 || !(finished || self.closed) {
            tokens.output = tokens.output.max(estimated_tokens(self.reply_bytes));
        }
        tokens
    }

    /// Takes usage in OpenAI's convention, where cached tokens lie inside the input total.
    fn report_totals(&mut self, usage: &Value, input: &str, output: &str) {
        let Some(total) = usage[input].as_u64() else { return };
        let details = &usage[format!("{input}_details")];
        let cached =
            details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64());
        let cache_read = cached.unwrap_or(0).min(total);
        let cache_write =
            details["cache_write_tokens"].as_u64().unwrap_or(0).min(total - cache_read);
        // Gemini counts thinking in the grand total alone, and bills it as output.
        let beyond_input = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(total);
        let output = usage[output].as_u64().unwrap_or(0).max(beyond_input);
        let input = total - cache_read - cache_write;
        let kept_long = &details["cache_write_tokens_details"]["ttl_12h_tokens"];
        let cache_write_long = kept_long.as_u64().unwrap_or(0);
        self.reported = Tokens { input, cache_read, cache_write, cache_write_long, output };
    }
}

/// Empty for anything but a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but an array.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's arguments, which some servers send as an object where a string is due.
fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Extends a string that arrives in pieces.
fn append(target: &mut Value, piece: &str) {
    match target {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
