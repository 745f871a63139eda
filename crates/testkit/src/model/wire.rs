//! Encodes a turn in each API's wire format.

use std::time::Instant;

use donegate_core::conversation::Tokens;
use donegate_core::settings::Api;
use serde_json::{Value, json};

use super::request::{Received, list, seal, signature};
use super::turn::Turn;
use crate::http::{Delivery, Outgoing, sse_frame};

/// One reply, both as a JSON document and as a stream of events.
struct Forms {
    document: Value,
    content: Vec<Value>,
    /// The events that tell a client that the reply is over.
    ending: Vec<Value>,
}

fn plain(status: u16, content_type: &str, mut content: String) -> Outgoing {
    let ending = content.pop().map(String::from).unwrap_or_default();
    let content_type = content_type.to_owned();
    Outgoing { status, content_type, headers: vec![], content, ending, delivery: Delivery::Whole }
}

pub(super) fn answer(request: &Received, number: usize, input: u64, turn: Turn) -> Outgoing {
    let answer = match (turn.status, &turn.raw) {
        (Some(status), Some((content_type, body))) => plain(status, content_type, body.clone()),
        (Some(status), None) => error(request.api, status, "scripted failure", None),
        (None, _) => {
            let used = turn.usage.unwrap_or(Tokens { input, output: 20, ..Tokens::default() });
            let forms = match request.api {
                Api::OpenaiChat => chat(&request.body, number, &turn, used),
                Api::OpenaiResponses => responses(number, &turn, used),
                Api::Anthropic => messages(&request.body, number, &turn, used),
                Api::Gemini => gemini(&turn, used),
            };
            let wants_stream = request.body["stream"] == true || request.path.contains("alt=sse");
            if turn.unstreamed || !wants_stream {
                plain(200, "application/json", forms.document.to_string())
            } else {
                Outgoing {
                    content: forms.content.iter().map(sse_frame).collect(),
                    ending: forms.ending.iter().map(sse_frame).collect(),
                    ..plain(200, "text/event-stream", String::new())
                }
            }
        }
    };
    Outgoing { headers: turn.headers, delivery: turn.delivery, ..answer }
}

impl Turn {
    /// The content type and the body of the answer to a request for a stream, with no server.
    pub fn on_the_wire(self, api: Api) -> (String, String) {
        let body = json!({"stream": true, "stream_options": {"include_usage": true}});
        let (path, headers, now) = (String::new(), Default::default(), Instant::now());
        let request = Received { api, path, headers, body, arrived: now, answered: now };
        let Outgoing { content_type, content, ending, .. } = answer(&request, 1, 100, self);
        (content_type, content + &ending)
    }
}

pub(super) fn error(api: Api, status: u16, message: &str, code: Option<&str>) -> Outgoing {
    let kind = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let body = match api {
        Api::Anthropic => json!({"type": "error", "error": {"type": kind, "message": message}}),
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": code}}),
    };
    plain(status, "application/json", body.to_string())
}

pub(super) fn overflow(api: Api, tokens: u64, window: u64) -> Outgoing {
    let message = match api {
        Api::Anthropic => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        Api::OpenaiChat => format!(
            "This model's maximum context length is {window} tokens. \
             However, your messages resulted in {tokens} tokens."
        ),
        Api::OpenaiResponses | Api::Gemini => {
            "Your input exceeds the context window of this model.".to_owned()
        }
    };
    error(api, 400, &message, Some("context_length_exceeded"))
}

/// Two pieces, so that a client has to join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn totals(used: Tokens, input: &str, output: &str) -> Value {
    json!({
        input: used.prompt(),
        format!("{input}_details"): {"cached_tokens": used.cache_read, "cache_write_tokens": used.cache_write, "cache_write_tokens_details": {"ttl_12h_tokens": used.cache_write_long}},
        output: used.output,
        "total_tokens": used.total(),
    })
}

fn chat(body: &Value, number: usize, turn: &Turn, used: Tokens) -> Forms {
    let mut message = json!({"role": "assistant", "content": null});
    let mut deltas = vec![message.clone()];
    if let Some(thinking) = &turn.thinking {
        message["reasoning_content"] = json!(thinking);
        deltas.extend(halves(thinking).map(|half| json!({"reasoning_content": half})));
    }
    if !turn.text.is_empty() {
        message["content"] = json!(turn.text);
        deltas.extend(halves(&turn.text).map(|half| json!({"content": half})));
    }
    let mut calls = Vec::new();
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let id = format!("call_{number}_{index}");
        let call = |arguments| json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        let piece =
            |half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]});
        deltas.push(json!({"tool_calls": [call("")]}));
        deltas.extend(halves(arguments).map(piece));
        calls.push(call(arguments));
        message["tool_calls"] = json!(calls);
    }
    let reason = match (turn.at_output_cap, calls.is_empty()) {
        (true, _) => "length",
        (false, true) => "stop",
        (false, false) => "tool_calls",
    };
    let wrap = |object: &str, choices: Value, usage: &Value| {
        let id = format!("chatcmpl-{number}");
        json!({"id": id, "object": object, "created": 1, "model": body["model"], "choices": choices, "usage": usage})
    };
    let chunk = |delta: Value, reason: Option<&str>| {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": reason}]);
        wrap("chat.completion.chunk", choices, &Value::Null)
    };
    let usage = totals(used, "prompt_tokens", "completion_tokens");
    let mut ending = vec![chunk(json!({}), Some(reason))];
    if body["stream_options"]["include_usage"] == true {
        ending.push(wrap("chat.completion.chunk", json!([]), &usage));
    }
    ending.push(json!("[DONE]"));
    let choices = json!([{"index": 0, "message": message, "finish_reason": reason}]);
    let content = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
    Forms { document: wrap("chat.completion", choices, &usage), content, ending }
}

fn responses(number: usize, turn: &Turn, used: Tokens) -> Forms {
    // Each item with its streamed part: the event's name, and the text.
    let mut items = Vec::new();
    if let Some(thinking) = &turn.thinking {
        let summary = json!([{"type": "summary_text", "text": thinking}]);
        let item =
            json!({"type": "reasoning", "summary": summary, "encrypted_content": seal(&summary)});
        items.push((item, "reasoning_summary_text", thinking));
    }
    if !turn.text.is_empty() {
        let content = json!([{"type": "output_text", "text": turn.text, "annotations": []}]);
        let item = json!({"type": "message", "role": "assistant", "status": "completed", "content": content});
        items.push((item, "output_text", &turn.text));
    }
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let id = format!("call_{number}_{index}");
        let item = json!({"type": "function_call", "status": "completed", "call_id": id, "name": name, "arguments": arguments});
        items.push((item, "function_call_arguments", arguments));
    }
    let mut response = json!({"id": format!("resp_{number}"), "object": "response", "created_at": 1, "model": "scripted", "status": "in_progress", "output": []});
    let mut content = vec![json!({"type": "response.created", "response": response})];
    for (index, (item, part, text)) in items.iter_mut().enumerate() {
        item["id"] = json!(format!("item_{number}_{index}"));
        let whole = |stage| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});
        let piece = |half| json!({"type": format!("response.{part}.delta"), "output_index": index, "item_id": item["id"], "delta": half});
        content.push(whole("added"));
        content.extend(halves(text).map(piece));
        content.push(whole("done"));
    }
    let status = if turn.at_output_cap { "incomplete" } else { "completed" };
    response["status"] = json!(status);
    response["incomplete_details"] =
        json!(turn.at_output_cap.then(|| json!({"reason": "max_output_tokens"})));
    response["output"] = items.into_iter().map(|(item, ..)| item).collect();
    response["usage"] = totals(used, "input_tokens", "output_tokens");
    let ending = vec![json!({"type": format!("response.{status}"), "response": response})];
    Forms { document: response, content, ending }
}

fn gemini(turn: &Turn, used: Tokens) -> Forms {
    let texts = halves(&turn.text).into_iter().filter(|half| !half.is_empty());
    let calls = turn.calls.iter().map(|(name, arguments)| {
        json!({"functionCall": {"name": name, "args": serde_json::from_str(arguments).unwrap_or(json!({}))}})
    });
    let parts = Vec::from_iter(texts.map(|text| json!({"text": text})).chain(calls));
    let with = |parts: &[Value]| json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}]});
    let last = |parts: &[Value]| {
        let mut last = with(parts);
        last["candidates"][0]["finishReason"] =
            json!(if turn.at_output_cap { "MAX_TOKENS" } else { "STOP" });
        last["usageMetadata"] = json!({"promptTokenCount": used.prompt(), "cachedContentTokenCount": used.cache_read, "candidatesTokenCount": used.output, "totalTokenCount": used.total()});
        last
    };
    let content = parts.chunks(1).map(with).collect();
    Forms { document: last(&parts), content, ending: vec![last(&[json!({"text": ""})])] }
}

fn messages(body: &Value, number: usize, turn: &Turn, used: Tokens) -> Forms {
    // Each block as it starts, its deltas, and as it ends.
    let mut blocks = Vec::new();
    let pieces = |kind: &str, field: &str, text: &str| {
        halves(text).map(|half| json!({"type": kind, field: half})).to_vec()
    };
    if let Some(thinking) = &turn.thinking {
        let signature = signature(body, list(&body["messages"]).len(), thinking);
        let mut deltas = pieces("thinking_delta", "thinking", thinking);
        deltas.push(json!({"type": "signature_delta", "signature": signature}));
        let block =
            |text, signature| json!({"type": "thinking", "thinking": text, "signature": signature});
        blocks.push((block("", ""), deltas, block(thinking, &signature)));
    }
    if !turn.text.is_empty() {
        let block = |text| json!({"type": "text", "text": text});
        blocks.push((block(""), pieces("text_delta", "text", &turn.text), block(&turn.text)));
    }
    for (index, (name, arguments)) in turn.calls.iter().enumerate() {
        let id = format!("toolu_{number}_{index}");
        let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let input = serde_json::from_str(arguments).unwrap_or(json!({}));
        let deltas = pieces("input_json_delta", "partial_json", arguments);
        blocks.push((block(json!({})), deltas, block(input)));
    }
    let usage = json!({"input_tokens": used.input, "cache_read_input_tokens": used.cache_read, "cache_creation_input_tokens": used.cache_write, "cache_creation": {"ephemeral_5m_input_tokens": used.cache_write - used.cache_write_long, "ephemeral_1h_input_tokens": used.cache_write_long}, "output_tokens": used.output.min(1)});
    let mut message = json!({"id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": body["model"], "content": [], "stop_reason": null, "usage": usage});
    let mut content =
        vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, (start, deltas, _)) in blocks.iter().enumerate() {
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        content
            .push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        content.extend(deltas.iter().map(delta));
        content.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = match (turn.at_output_cap, turn.calls.is_empty()) {
        (true, _) => "max_tokens",
        (false, true) => "end_turn",
        (false, false) => "tool_use",
    };
    let ending = vec![
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": used.output}}),
        json!({"type": "message_stop"}),
    ];
    message["content"] = blocks.into_iter().map(|(.., block)| block).collect();
    message["stop_reason"] = json!(reason);
    message["usage"]["output_tokens"] = json!(used.output);
    Forms { document: message, content, ending }
}
