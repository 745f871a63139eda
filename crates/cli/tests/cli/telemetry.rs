//! Traces over OTLP.

use std::collections::BTreeSet;

use donegate_testkit::{Collector, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, on_shop, then_fix};
use crate::support::{Machine, shell_agent, shop};

fn named<'a>(spans: &'a [Value], start: &str) -> Vec<&'a Value> {
    spans.iter().filter(|span| span["name"].as_str().unwrap().starts_with(start)).collect()
}

#[test]
fn a_run_in_two_processes_is_one_trace_with_content_only_if_asked() {
    let (mut machine, collector) = (Machine::with_shop(&[]), Collector::answering(200));
    machine.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let ask = Turn::call("ask_user", json!({"question": "Which walrus?"}));
    let model = by_history(then_fix([Turn::sh("echo walrus"), ask]));
    let waiting = machine.run(driven_by(&model, json!({}))).exits(3).json();
    machine.json(&["answer", waiting["waiting_on"][0]["id"].as_str().unwrap(), "That walrus."]);
    let result = machine.json(&["resume", "last"]);

    let spans = collector.take();
    let all = |key: &str| BTreeSet::from_iter(spans.iter().map(|it| it[key].as_str().unwrap()));
    assert_eq!((all("traceId").len(), all("spanId").len()), (1, spans.len()));
    assert_eq!(Vec::from_iter(all("parentSpanId").difference(&all("spanId"))), [&""]);
    assert_eq!(Vec::from_iter(all("gen_ai.conversation.id")), [&result["run_id"]]);
    let counts = ["invoke_agent", "prepare", "attempt", "chat", "execute_tool", "wait", "verify"];
    assert_eq!(counts.map(|name| named(&spans, name).len()), [1, 1, 1, 4, 4, 1, 1]);
    assert_eq!(named(&spans, "invoke_agent")[0]["donegate.status"], "verified");
    let chats = named(&spans, "chat");
    let tokens = chats.iter().map(|it| it["gen_ai.usage.output_tokens"].as_str().unwrap());
    let tokens: u64 = tokens.map(|it| it.parse::<u64>().unwrap()).sum();
    assert_eq!(tokens, result["usage"]["output_tokens"]);
    assert_eq!(chats[0]["gen_ai.provider.name"], "openai");
    assert!(named(&spans, "execute_tool run_command")[0]["gen_ai.tool.call.id"].is_string());
    let sent = json!(spans).to_string();
    assert!(!sent.contains("walrus") && !sent.contains(shop::GOAL), "{sent}");

    machine.set("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "True");
    machine.run(driven_by(&model, json!({}))).exits(3);
    let spans = collector.take();
    let (chat, tool) = (named(&spans, "chat")[0], named(&spans, "execute_tool")[0]);
    assert_has(&chat["gen_ai.input.messages"].to_string(), shop::GOAL);
    assert_has(&chat["gen_ai.output.messages"].to_string(), "echo walrus");
    assert_has(&tool["gen_ai.tool.call.result"].to_string(), "walrus");
}

#[test]
fn a_collector_that_refuses_is_named_and_harms_no_run() {
    let (mut machine, collector) = (Machine::with_shop(&[]), Collector::answering(400));
    machine.set("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let task = on_shop(json!({"agent": shell_agent(shop::FIX)}));
    machine.run(task.clone()).exits(0).says("the trace is incomplete");
    machine.set("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    machine.run(task).exits(2).says("must be http/protobuf or http/json");
}
