//! OpenAI Chat Completions, and the servers that follow it more or less closely.

use donegate_core::conversation::{Ending, Request, ToolCall};
use donegate_core::settings::{Api, ModelSettings};
use serde_json::{Map, Value, json};

use super::history::{self, AssistantTurn, Turn};
use super::limits::MAX_CALLS;
use super::problem::{Problem, is_broken_call, is_policy};
use super::{Draft, Format, Progress, Reader, append, arguments, list, text};
use crate::catalog::{self, VendorModel};

/// What servers call a model's thinking. Each wants it back under its own name.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
const OLLAMA_LEAST_WINDOW: u64 = 4096;

pub(super) struct Completions;

impl Format for Completions {
    fn route(&self) -> &'static str {
        "/chat/completions"
    }

    fn body(&self, settings: &ModelSettings, request: &Request) -> Value {
        let mut body = json!({
            "model": settings.name,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        let has_system = !request.system.trim().is_empty();
        let system = has_system.then(|| json!({"role": "system", "content": request.system}));
        let turns = history::turns(settings, request);
        let items = turns.iter().flat_map(|turn| self.items(settings, turn));
        body["messages"] = system.into_iter().chain(items).collect();
        if !request.tools.is_empty() {
            body["tools"] = Value::from_iter(request.tools.iter().map(|tool| {
                let function =
                    json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
                json!({"type": "function", "function": function})
            }));
        }
        if let Some(cap) = settings.max_output_tokens {
            body[cap_field(settings)] = cap.into();
        }
        if let Some(effort) = &settings.reasoning_effort {
            body["reasoning_effort"] = effort.as_str().into();
        }
        if settings.name.starts_with("anthropic/")
            && catalog::is_served_by(settings, "openrouter.ai")
        {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        body
    }

    fn items(&self, settings: &ModelSettings, turn: &Turn) -> Vec<Value> {
        match turn {
            Turn::User(text) => vec![json!({"role": "user", "content": text})],
            Turn::Assistant(reply) => vec![assistant(&settings.name, reply)],
            Turn::Results(answers) => Vec::from_iter(answers.iter().map(
                |answer| json!({"role": "tool", "tool_call_id": answer.call_id, "content": answer.text}),
            )),
        }
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Choice>::default()
    }
}

/// OpenAI's reasoning models refuse the old field, and Ollama reads no other.
fn cap_field(settings: &ModelSettings) -> &'static str {
    let is_openai = catalog::is_vendors_own(settings)
        || catalog::is_azure(settings)
        || (!settings.name.contains('/')
            && VendorModel::of(&settings.name).is_some_and(|it| it.api == Api::OpenaiResponses));
    if is_openai { "max_completion_tokens" } else { "max_tokens" }
}

fn assistant(model: &str, reply: &AssistantTurn) -> Value {
    let own = reply.blocks.unwrap_or(&Value::Null);
    let mut message = Value::Object(own["message"].as_object().cloned().unwrap_or_default());
    message["role"] = "assistant".into();
    message["content"] = if reply.text.is_empty() { Value::Null } else { reply.text.into() };
    let mut calls = Vec::new();
    for (index, call) in reply.calls.iter().enumerate() {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut call = json!({"id": call.id, "type": "function", "function": function});
        if let Some(extra) = own["extra_content"].get(index).filter(|extra| !extra.is_null()) {
            call["extra_content"] = extra.clone();
        }
        calls.push(call);
    }
    // DeepSeek and Gemini require their own fields, so another model's turn gets placeholders.
    if model.starts_with("deepseek") && message.get("reasoning_content").is_none() {
        message["reasoning_content"] = "".into();
    }
    if model.trim_start_matches("models/").starts_with("gemini")
        && let Some(first) = calls.first_mut().filter(|call| call["extra_content"].is_null())
    {
        first["extra_content"] =
            json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

#[derive(Default)]
struct Choice {
    text: String,
    calls: Vec<PartialCall>,
    /// Provider-specific fields, which are sent back to the same model verbatim.
    fields: Map<String, Value>,
    finish_reason: String,
    is_ollama: bool,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Value,
}

impl PartialCall {
    /// Some servers number every call 0, or none at all, so a new id or name starts a call too.
    fn is_followed_by_another(&self, id: &str, name: &str, arguments: &str) -> bool {
        // Look for `}` first: if each piece repeats the name, parsing every time is quadratic.
        let is_whole = || {
            self.arguments.trim_end().ends_with('}')
                && serde_json::from_str::<Map<String, Value>>(&self.arguments).is_ok()
        };
        let has_other_id = !id.is_empty() && !self.id.is_empty() && id != self.id;
        let is_renamed = !name.is_empty() && !self.name.is_empty();
        is_renamed && (has_other_id || ((name != self.name || !arguments.is_empty()) && is_whole()))
    }
}

impl Choice {
    fn absorb(&mut self, chunk: &Value, part: &str, progress: &mut Progress) {
        self.is_ollama |= chunk["system_fingerprint"] == "fp_ollama";
        progress.report_totals(&chunk["usage"], "prompt_tokens", "completion_tokens");
        let choice = &chunk["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = reason.to_lowercase();
        }
        // OpenRouter reports the upstream provider's finish reason here.
        let native = text(&choice["native_finish_reason"]).to_lowercase();
        if is_broken_call(&native) || is_policy(&native) {
            self.finish_reason = native;
        }
        let delta = &choice[part];
        let parts = list(&delta["content"]).iter().map(|part| &part["text"]);
        for piece in parts.chain([&delta["content"], &delta["refusal"]]).map(text) {
            progress.wrote(piece);
            self.text.push_str(piece);
        }
        self.reasoning(delta, progress);
        for fragment in list(&delta["tool_calls"]) {
            self.call(fragment, progress);
        }
        if delta["function_call"].is_object() {
            self.call(&json!({"function": delta["function_call"]}), progress);
        }
    }

    fn reasoning(&mut self, delta: &Value, progress: &mut Progress) {
        for field in REASONING_FIELDS {
            if let Some(piece) = delta[field].as_str() {
                progress.wrote(piece);
                append(self.fields.entry(field).or_insert(Value::Null), piece);
            }
        }
        if delta["extra_content"].is_object() {
            self.fields.insert("extra_content".to_owned(), delta["extra_content"].clone());
        }
        for piece in list(&delta["reasoning_details"]) {
            let details = self.fields.entry("reasoning_details").or_insert_with(|| json!([]));
            if let Value::Array(details) = details {
                add_detail(details, piece);
            }
        }
    }

    fn call(&mut self, fragment: &Value, progress: &mut Progress) {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let name = text(&fragment["function"]["name"]);
        let piece = arguments(&fragment["function"]["arguments"]);
        progress.wrote(&piece);
        // The reply will be refused, and each further call would slow the search below.
        if self.calls.len() > MAX_CALLS {
            return;
        }
        let same = self.calls.iter().rposition(|call| index.is_none() || call.index == index);
        let same = same.filter(|at| !self.calls[*at].is_followed_by_another(id, name, &piece));
        let at = same.unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        call.arguments.push_str(&piece);
        if !fragment["extra_content"].is_null() {
            call.extra_content = fragment["extra_content"].clone();
        }
    }
}

/// OpenRouter streams a block of thinking in pieces, and its signature holds only for the whole.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let is_prose = matches!(text(&piece["type"]), "reasoning.text" | "reasoning.summary");
    let same = details.last_mut().filter(|last| {
        is_prose && last["type"] == piece["type"] && last["index"] == piece["index"]
    });
    let (Some(last), Some(fields)) = (same, piece.as_object()) else {
        return details.push(piece.clone());
    };
    for (field, value) in fields {
        match field.as_str() {
            "text" | "summary" => append(&mut last[field], text(value)),
            _ if value.is_null() || value == "" => {}
            _ => last[field] = value.clone(),
        }
    }
}

impl Reader for Choice {
    fn event(&mut self, event: &Value, progress: &mut Progress) {
        self.absorb(event, "delta", progress);
    }

    fn document(&mut self, document: &Value, progress: &mut Progress) {
        if document["choices"][0]["message"].is_object() {
            "stop".clone_into(&mut self.finish_reason);
        }
        self.absorb(document, "message", progress);
    }

    fn finish(self: Box<Self>, progress: &Progress) -> Result<Draft, Problem> {
        let ending = match self.finish_reason.as_str() {
            "" | "abort" | "error" | "insufficient_system_resource" => {
                return Err(Problem::Unfinished);
            }
            "length" | "model_length" | "max_tokens" => Ending::Length,
            // Gemini drops a reply that quotes too much, but a retry may well succeed.
            reason if is_broken_call(reason) || reason.ends_with("recitation") => Ending::Withheld,
            reason if is_policy(reason) => return Err(Problem::Declined(self.finish_reason)),
            _ => Ending::Complete,
        };
        // Ollama drops old messages silently, and only its count of prompt tokens shows it.
        let (read, sent) = (progress.reported.prompt(), progress.estimated_prompt());
        if self.is_ollama && sent > OLLAMA_LEAST_WINDOW && (1..sent / 2).contains(&read) {
            let window = read.next_power_of_two().max(OLLAMA_LEAST_WINDOW);
            return Err(Problem::Truncated { window });
        }
        let (extras, calls): (Vec<Value>, _) = (self.calls.into_iter())
            .map(|PartialCall { id, name, arguments, extra_content, .. }| {
                (extra_content, ToolCall { id, name, arguments })
            })
            .unzip();
        let says_more = !self.fields.is_empty() || extras.iter().any(|extra| !extra.is_null());
        let blocks = says_more.then(|| json!({"message": self.fields, "extra_content": extras}));
        Ok(Draft { text: self.text, calls, ending, reason: self.finish_reason, blocks })
    }
}
