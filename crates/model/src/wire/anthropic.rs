//! Anthropic Messages.

use std::collections::BTreeMap;

use donegate_core::conversation::{Ending, Request, ToolCall};
use donegate_core::settings::ModelSettings;
use serde_json::{Value, json};

use super::history::{self, AssistantTurn, CallResult, Turn};
use super::problem::Problem;
use super::{Draft, Format, Progress, Reader, append, arguments, list, text};
use crate::catalog::VendorModel;

pub(super) struct Messages;

impl Format for Messages {
    fn route(&self) -> &'static str {
        "/messages"
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        // Gateways and compatible servers know this version too.
        &[("anthropic-version", "2023-06-01")]
    }

    fn body(&self, settings: &ModelSettings, request: &Request) -> Value {
        let mark = json!({"type": "ephemeral"});
        let messages: Vec<Value> = history::turns(settings, request).iter().map(message).collect();
        // The top-level cache breakpoint moves with the conversation, so no earlier message
        // changes. The one on the system prompt keeps that and the tools cached across a
        // compaction.
        let mut body = json!({
            "model": settings.name,
            "max_tokens": settings.output_room(),
            "stream": true,
            "cache_control": mark,
        });
        body["messages"] = messages.into();
        if !request.system.trim().is_empty() {
            body["system"] =
                json!([{"type": "text", "text": request.system, "cache_control": mark}]);
        }
        if !request.tools.is_empty() {
            body["tools"] = Value::from_iter(request.tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
            }));
        }
        if let Some(effort) = &settings.reasoning_effort {
            ask_for_effort(&mut body, settings, effort);
        }
        body
    }

    fn items(&self, _: &ModelSettings, turn: &Turn) -> Vec<Value> {
        vec![message(turn)]
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Blocks>::default()
    }
}

/// A model without adaptive thinking gets a share of its output limit as a thinking budget.
fn ask_for_effort(body: &mut Value, settings: &ModelSettings, effort: &str) {
    const LEAST_BUDGET: u64 = 1024;
    let older = VendorModel::of(&settings.name).filter(VendorModel::lacks_adaptive_thinking);
    let eighths = match effort {
        "low" => Some(1),
        "medium" => Some(2),
        "high" => Some(4),
        "xhigh" | "max" => Some(6),
        _ => None,
    };
    let room = settings.output_room();
    let budget = eighths.map(|eighths| (room / 8 * eighths).max(LEAST_BUDGET));
    match (&older, budget) {
        (None, _) => body["thinking"] = json!({"type": "adaptive"}),
        (Some(_), Some(budget)) if budget < room => {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
        _ => {}
    }
    // An unknown effort is sent as it is, so that the provider's error lists the valid ones.
    if older.is_none() || budget.is_none() {
        body["output_config"] = json!({"effort": effort});
    }
}

fn message(turn: &Turn) -> Value {
    let (role, content) = match turn {
        Turn::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
        Turn::Assistant(reply) => ("assistant", content(reply)),
        Turn::Results(answers) => ("user", answers.iter().map(result).collect()),
    };
    Value::from_iter([("role", role.into()), ("content", Value::Array(content))])
}

fn result(answer: &CallResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": answer.call_id,
        "content": answer.text,
        "is_error": answer.is_error,
    })
}

fn content(reply: &AssistantTurn) -> Vec<Value> {
    let fill = |block: &mut Value, call: &ToolCall| {
        block["id"] = call.id.as_str().into();
        block["name"] = call.name.as_str().into();
        block["input"] = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
    };
    let plain = json!({"type": "text", "text": reply.text});
    let mut blocks = reply.to_blocks(Some(plain), "tool_use", fill);
    blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
    blocks
}

#[derive(Default)]
struct Blocks {
    /// By index, each with the JSON of its input so far.
    blocks: BTreeMap<u64, (Value, String)>,
    stop_reason: String,
    stop_details: Value,
}

impl Blocks {
    fn start(&mut self, index: u64, block: &Value, progress: &mut Progress) {
        if block.is_object() {
            progress.wrote(text(&block["text"]));
            self.blocks.insert(index, (block.clone(), String::new()));
        }
    }

    fn extend(&mut self, index: u64, delta: &Value, progress: &mut Progress) {
        let Some((block, input)) = self.blocks.get_mut(&index) else { return };
        match text(&delta["type"]) {
            "text_delta" => {
                progress.wrote(text(&delta["text"]));
                append(&mut block["text"], text(&delta["text"]));
            }
            "thinking_delta" => {
                progress.wrote(text(&delta["thinking"]));
                append(&mut block["thinking"], text(&delta["thinking"]));
            }
            "signature_delta" => append(&mut block["signature"], text(&delta["signature"])),
            "input_json_delta" => {
                progress.wrote(text(&delta["partial_json"]));
                input.push_str(text(&delta["partial_json"]));
            }
            "citations_delta" => match &mut block["citations"] {
                Value::Array(citations) => citations.push(delta["citation"].clone()),
                absent => *absent = json!([delta["citation"]]),
            },
            _ => {}
        }
    }

    fn stop(&mut self, message: &Value) {
        if let Some(reason) = message["stop_reason"].as_str() {
            reason.clone_into(&mut self.stop_reason);
            self.stop_details = message["stop_details"].clone();
        }
    }
}

/// Counts are cumulative, and an event may leave some out.
fn report(usage: &Value, progress: &mut Progress) {
    let tokens = &mut progress.reported;
    for (reported, count) in [
        (&usage["input_tokens"], &mut tokens.input),
        (&usage["cache_read_input_tokens"], &mut tokens.cache_read),
        (&usage["cache_creation_input_tokens"], &mut tokens.cache_write),
        (&usage["cache_creation"]["ephemeral_1h_input_tokens"], &mut tokens.cache_write_long),
        (&usage["output_tokens"], &mut tokens.output),
    ] {
        *count = reported.as_u64().filter(|reported| *reported > 0).unwrap_or(*count);
    }
}

impl Reader for Blocks {
    fn event(&mut self, event: &Value, progress: &mut Progress) {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => report(&event["message"]["usage"], progress),
            "content_block_start" => self.start(index, &event["content_block"], progress),
            "content_block_delta" => self.extend(index, &event["delta"], progress),
            "message_delta" => {
                self.stop(&event["delta"]);
                report(&event["usage"], progress);
            }
            "message_stop" => progress.closed = true,
            _ => {}
        }
    }

    fn document(&mut self, document: &Value, progress: &mut Progress) {
        for (index, block) in (0..).zip(list(&document["content"])) {
            progress.wrote(&arguments(&block["input"]));
            self.start(index, block, progress);
        }
        self.stop(document);
        report(&document["usage"], progress);
        progress.closed = true;
    }

    fn finish(self: Box<Self>, progress: &Progress) -> Result<Draft, Problem> {
        let ending = match self.stop_reason.as_str() {
            reason if reason.is_empty() || !progress.closed => return Err(Problem::Unfinished),
            "end_turn" | "tool_use" | "stop_sequence" => Ending::Complete,
            "max_tokens" | "model_context_window_exceeded" => Ending::Length,
            "pause_turn" => Ending::Paused,
            "refusal" => {
                let details = ["category", "explanation"].map(|it| self.stop_details[it].as_str());
                let words =
                    Vec::from_iter(["refusal"].into_iter().chain(details.into_iter().flatten()));
                return Err(Problem::Declined(words.join(": ")));
            }
            // Any other reason, future ones included, must not lead to running a tool call.
            _ => Ending::Withheld,
        };
        let (mut all_text, mut calls, mut blocks) = (String::new(), Vec::new(), Vec::new());
        for (mut block, input) in self.blocks.into_values() {
            if let Ok(input) = serde_json::from_str(&input) {
                block["input"] = input;
            }
            match text(&block["type"]) {
                "text" => all_text.push_str(text(&block["text"])),
                "tool_use" => calls.push(ToolCall {
                    id: text(&block["id"]).to_owned(),
                    name: text(&block["name"]).to_owned(),
                    arguments: if input.is_empty() { arguments(&block["input"]) } else { input },
                }),
                // Thinking cut off by the output limit has no signature, and the API would refuse
                // it.
                "thinking" if ending == Ending::Length && text(&block["signature"]).is_empty() => {
                    continue;
                }
                _ => {}
            }
            blocks.push(block);
        }
        let is_plain = |block: &Value| {
            matches!(text(&block["type"]), "text" | "tool_use") && block["citations"].is_null()
        };
        let says_more = ending == Ending::Paused || !blocks.iter().all(is_plain);
        let blocks = (says_more && !blocks.is_empty()).then(|| blocks.into());
        Ok(Draft { text: all_text, calls, ending, reason: self.stop_reason, blocks })
    }
}
