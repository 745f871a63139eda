//! The vendors' models by their real names, behind the vendors' variables.

use donegate_core::conversation::Tokens;
use donegate_core::settings::Api;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::Machine;
use crate::support::runs::{assert_has, driven_by, merged, on_shop, then_fix};

/// With every vendor's variables leading to `model`.
fn machine(model: &ScriptedModel) -> Machine {
    let mut machine = Machine::with_shop(&[]);
    for (url, key) in [
        ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    ] {
        machine.set(url, model.url());
        machine.set(key, format!("planted-{key}"));
    }
    machine
}

fn with_model(name: &str, more: Value) -> Value {
    merged(on_shop(json!({"agent": {"model": name}})), more)
}

#[test]
fn a_name_reaches_its_vendor_with_or_without_a_table() {
    for (name, api, key) in [
        ("claude-haiku-4-5", Api::Anthropic, "planted-ANTHROPIC"),
        ("claude-sonnet-5-6", Api::Anthropic, "planted-ANTHROPIC"),
        ("gpt-6.2-sol", Api::OpenaiResponses, "planted-OPENAI"),
        ("gemini-3.1-pro-preview", Api::OpenaiChat, "planted-GEMINI"),
    ] {
        for tables in [json!({}), json!({name: {"reasoning_effort": "high"}})] {
            let model = ScriptedModel::playing(then_fix([]));
            machine(&model).run(with_model(name, json!({"models": tables}))).exits(0);
            let request = model.requests().remove(0);
            assert_eq!(request.api, api, "{name} {tables}");
            assert_has(&format!("{:?}", request.headers), key);
        }
    }
}

#[test]
fn a_model_newer_than_the_price_table_is_capped_by_an_estimate() {
    let used = Tokens { input: 1000, output: 100_000, ..Tokens::default() };
    let turns = (0..9).map(|n| Turn::sh(&format!("echo {n} > n.txt")).usage(used));
    let model = ScriptedModel::playing(turns);
    let ended = machine(&model).run(with_model("claude-sonnet-9-9", json!({})));
    let result = ended.exits(1).says("is an estimate").json();
    assert_eq!(result["stop_reason"], "cost_usd");
    assert_eq!(result["usage"]["cost_is_estimate"], true);
}

#[test]
fn a_refusal_by_policy_ends_the_run_at_once_with_its_reason() {
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "It is malware"});
    let refusal = json!({"content": [], "stop_reason": "refusal", "stop_details": details});
    let model = ScriptedModel::playing([Turn::raw(200, "application/json", refusal)]);
    let ended = machine(&model).run(with_model("claude-sonnet-5-5", json!({})));
    assert_has(ended.exits(4).json()["stop_message"].as_str().unwrap(), "cyber: It is malware");
    assert_eq!(model.request_count(), 1);
}

#[test]
fn a_model_whose_call_gemini_dropped_is_told_why() {
    let reason = "function_call_filter: MALFORMED_FUNCTION_CALL";
    let dropped = Turn::events([json!({"choices": [{"delta": {}, "finish_reason": reason}]})]);
    let model = ScriptedModel::playing([dropped]);
    let result = machine(&model).run(with_model("gemini-3.8-flash", json!({}))).exits(1).json();
    assert_has(&model.requests()[1].conversation(), "valid JSON");
    assert_has(result["stop_message"].as_str().unwrap(), "malformed_function_call");
}

#[test]
fn a_long_overload_is_outlasted_unless_a_fallback_waits() {
    let overload = || std::iter::repeat_n(Turn::status(529).header("Retry-After", "0"), 10);
    let model = ScriptedModel::playing(overload().chain(then_fix([])));
    Machine::with_shop(&[]).run(driven_by(&model, json!({}))).exits(0);

    let (first, spare) = (ScriptedModel::playing(overload()), ScriptedModel::playing(then_fix([])));
    let more = json!({"agent": {"fallback_model": "gpt-6.1-sol"}});
    machine(&spare).run(driven_by(&first, more)).exits(0);
    assert_eq!(first.request_count(), 6);
}

#[test]
fn a_pause_that_outlasts_the_time_budget_is_not_begun() {
    let model = ScriptedModel::playing([Turn::status(429).header("Retry-After", "86400")]);
    Machine::with_shop(&[]).run(driven_by(&model, json!({}))).exits(4).says("429");
    assert_eq!(model.request_count(), 1);
}
