//! Model calls in the terms of OpenTelemetry's GenAI conventions.

use donegate_core::conversation::{Ending, Message, Reply, Request};
use donegate_core::run::Charge;
use donegate_core::settings::Api;
use opentelemetry::KeyValue;
use serde_json::{Value, json};

pub(super) fn usage(
    Charge { tokens, cost_usd }: &Charge,
) -> impl Iterator<Item = KeyValue> + use<> {
    let counts = [
        count("gen_ai.usage.input_tokens", tokens.prompt()),
        count("gen_ai.usage.output_tokens", tokens.output),
        count("gen_ai.usage.cache_read.input_tokens", tokens.cache_read),
        count("gen_ai.usage.cache_creation.input_tokens", tokens.cache_write),
    ];
    counts.into_iter().chain(cost_usd.map(|it| KeyValue::new("donegate.cost_usd", it)))
}

pub(super) fn count(key: &'static str, number: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(number).unwrap_or(i64::MAX))
}

/// The conventions name a provider by the format that is spoken to it.
pub(super) fn provider(api: Api) -> &'static str {
    match api {
        Api::OpenaiChat | Api::OpenaiResponses => "openai",
        Api::Anthropic => "anthropic",
        Api::Gemini => "gcp.gemini",
    }
}

pub(super) fn of_request(request: &Request) -> [KeyValue; 2] {
    let messages = request.messages.iter().map(|message| match message {
        Message::User { text } => json!({"role": "user", "parts": [words(text)]}),
        Message::Assistant(reply) => json!({"role": "assistant", "parts": parts(reply)}),
        Message::ToolResult { call_id, text, .. } => {
            let part = json!({"type": "tool_call_response", "id": call_id, "response": text});
            json!({"role": "tool", "parts": [part]})
        }
    });
    [
        KeyValue::new("gen_ai.system_instructions", json!([words(&request.system)]).to_string()),
        KeyValue::new("gen_ai.input.messages", Value::from_iter(messages).to_string()),
    ]
}

pub(super) fn of_reply(reply: &Reply) -> KeyValue {
    let message =
        json!({"role": "assistant", "parts": parts(reply), "finish_reason": finish_reason(reply)});
    KeyValue::new("gen_ai.output.messages", json!([message]).to_string())
}

pub(super) fn finish_reason(reply: &Reply) -> &'static str {
    match reply.ending {
        Ending::Complete if reply.calls.is_empty() => "stop",
        Ending::Complete => "tool_call",
        Ending::Length => "length",
        Ending::Paused => "pause",
        Ending::Withheld => "content_filter",
    }
}

fn words(text: &str) -> Value {
    json!({"type": "text", "content": text})
}

fn parts(reply: &Reply) -> Value {
    let calls = reply.calls.iter().map(|call| {
        json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
    });
    (!reply.text.is_empty()).then(|| words(&reply.text)).into_iter().chain(calls).collect()
}
