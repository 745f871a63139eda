//! OpenAI Responses, with nothing stored at the provider.

use donegate_core::conversation::{Ending, Request, ToolCall};
use donegate_core::digest::Digest;
use donegate_core::settings::ModelSettings;
use serde_json::{Value, json};

use super::history::{self, AssistantTurn, Turn};
use super::problem::{Problem, is_policy};
use super::{Draft, Format, Progress, Reader, arguments, list, text};
use crate::catalog;

pub(super) struct Responses;

impl Format for Responses {
    fn route(&self) -> &'static str {
        "/responses"
    }

    fn body(&self, settings: &ModelSettings, request: &Request) -> Value {
        let mut body = json!({"model": settings.name, "stream": true, "store": false});
        let turns = history::turns(settings, request);
        body["input"] = turns.iter().flat_map(|turn| self.items(settings, turn)).collect();
        if !request.system.trim().is_empty() {
            body["instructions"] = request.system.as_str().into();
        }
        if !request.tools.is_empty() {
            // Strict schemas, the default here, would make every optional argument required.
            body["tools"] = Value::from_iter(request.tools.iter().map(|tool| {
                json!({
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": false,
                })
            }));
        }
        if let Some(cap) = settings.max_output_tokens {
            body["max_output_tokens"] = cap.into();
        }
        if let Some(effort) = &settings.reasoning_effort {
            body["reasoning"] = json!({"effort": effort});
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if catalog::is_vendors_own(settings) {
            // Routes the calls of one conversation to the machine that has its prefix cached.
            let start = json!([request.system, body["input"][0]]).to_string();
            body["prompt_cache_key"] = Digest::of(start.as_bytes()).to_string().into();
        }
        body
    }

    fn conversation(&self) -> &'static str {
        "input"
    }

    fn items(&self, _: &ModelSettings, turn: &Turn) -> Vec<Value> {
        match turn {
        Turn::User(text) => vec![message("user", "input_text", text)],
        Turn::Assistant(reply) => output(reply),
        Turn::Results(answers) => Vec::from_iter(answers.iter().map(|answer| {
            json!({"type": "function_call_output", "call_id": answer.call_id, "output": answer.text})
        })),
    }
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Output>::default()
    }
}

fn message(role: &str, kind: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]})
}

fn output(reply: &AssistantTurn) -> Vec<Value> {
    let fill = |item: &mut Value, call: &ToolCall| {
        item["call_id"] = call.id.as_str().into();
        item["name"] = call.name.as_str().into();
        item["arguments"] = call.arguments.as_str().into();
    };
    let plain = (!reply.text.is_empty()).then(|| message("assistant", "output_text", reply.text));
    let mut items = reply.to_blocks(plain, "function_call", fill);
    // The API refuses reasoning with no item after it, and the bare id of an item it did not store.
    items.retain(|item| {
        !is_reasoning(item)
            || !text(&item["encrypted_content"]).is_empty()
            || !list(&item["content"]).is_empty()
    });
    while items.pop_if(|item| is_reasoning(item)).is_some() {}
    items
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

fn text_of(items: &[Value]) -> String {
    let messages = items.iter().filter(|item| item["type"] == "message");
    let parts = messages.flat_map(|message| list(&message["content"]));
    parts.flat_map(|part| [text(&part["text"]), text(&part["refusal"])]).collect()
}

/// Only finished items count, since servers differ in which other events they send.
#[derive(Default)]
struct Output {
    items: Vec<Value>,
    ending: Option<Ending>,
    reason: String,
    has_deltas: bool,
}

impl Output {
    fn end(&mut self, response: &Value, status: &str, progress: &mut Progress) {
        progress.report_totals(&response["usage"], "input_tokens", "output_tokens");
        progress.closed = true;
        if list(&response["output"]).len() > self.items.len() {
            self.items = list(&response["output"]).to_vec();
        }
        if !self.has_deltas {
            progress.wrote(&text_of(&self.items));
            self.items.iter().for_each(|item| progress.wrote(text(&item["arguments"])));
        }
        text(&response["incomplete_details"]["reason"]).clone_into(&mut self.reason);
        self.ending = match (status, self.reason.as_str()) {
            ("completed", _) => Some(Ending::Complete),
            ("incomplete", "max_output_tokens" | "max_tokens") => Some(Ending::Length),
            ("incomplete", _) => Some(Ending::Withheld),
            _ => None,
        };
    }
}

impl Reader for Output {
    fn event(&mut self, event: &Value, progress: &mut Progress) {
        let delta = text(&event["delta"]);
        self.has_deltas |= !delta.is_empty();
        match text(&event["type"]).trim_start_matches("response.") {
            "output_item.done" => self.items.push(event["item"].clone()),
            status @ ("completed" | "incomplete" | "failed") => {
                let response = &event["response"];
                self.end(response, response["status"].as_str().unwrap_or(status), progress);
            }
            _ => progress.wrote(delta),
        }
    }

    fn document(&mut self, document: &Value, progress: &mut Progress) {
        self.end(document, text(&document["status"]), progress);
    }

    fn finish(self: Box<Self>, _: &Progress) -> Result<Draft, Problem> {
        let ending = self.ending.ok_or(Problem::Unfinished)?;
        if is_policy(&self.reason) {
            return Err(Problem::Declined(self.reason));
        }
        let calls = self.items.iter().filter(|item| item["type"] == "function_call");
        let calls = Vec::from_iter(calls.map(|item| ToolCall {
            id: text(&item["call_id"]).to_owned(),
            name: text(&item["name"]).to_owned(),
            arguments: arguments(&item["arguments"]),
        }));
        let is_plain = |item: &Value| {
            matches!(text(&item["type"]), "message" | "function_call") && item["phase"].is_null()
        };
        let (text, says_more) = (text_of(&self.items), !self.items.iter().all(is_plain));
        let Self { items, reason, .. } = *self;
        Ok(Draft { text, calls, ending, reason, blocks: says_more.then(|| items.into()) })
    }
}
