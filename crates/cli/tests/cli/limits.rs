//! Budgets, stalls and a model that fails: every loop ends, and says why.

use std::time::Duration;

use donegate_core::conversation::Tokens;
use donegate_testkit::{ScriptedModel, Turn};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, endpoint, is_running, last_request, then_fix};
use crate::support::{Machine, shop, wait_until};

fn busy() -> impl Iterator<Item = Turn> {
    let usage = Tokens { input: 10_000, output: 100, ..Tokens::default() };
    (0..10).map(move |n| Turn::sh(&format!("echo {n} > n")).usage(usage))
}

fn priced(budget: Value) -> Value {
    json!({"budget": budget, "models": {"scripted": {"price": {"input": 3.0, "output": 15.0}}}})
}

#[test]
fn each_budget_warns_then_ends_the_run_by_name_and_can_be_raised() {
    let cases = [
        ("steps", json!(6), "60"),
        ("tool_calls", json!(6), "60"),
        ("tokens", json!(70_000), "900000"),
        ("cost_usd", json!(0.21), "9"),
    ];
    for (key, limit, more) in cases {
        let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing(then_fix(busy())));
        let result = machine.run(driven_by(&model, priced(json!({key: limit})))).exits(1).json();
        assert_eq!(result["stop_reason"], json!(key));
        assert_eq!(result["changed_files"], json!(["n"]));
        assert!(model.request_count() <= 7 && result["remaining"][0].is_string());
        assert_has(&last_request(&model).conversation(), "Narrow your scope");
        machine.donegate(&["resume", "last"]).exits(1);
        machine.json(&["resume", "last", "--set", &format!("budget.{key}={more}")]);
    }
}

#[test]
fn cost_governs_priced_tokens_and_a_count_governs_the_rest() {
    let usage = Tokens { cache_read: 60_000, output: 100, ..Tokens::default() };
    let session = || (0..40).map(move |n| Turn::sh(&format!("echo {n} > n")).usage(usage));
    let price = json!({"input": 3.0, "output": 15.0, "cache_read": 0.3});
    let cases = [
        (json!({"price": price}), json!({}), "verified"),
        (json!({"price": price}), json!({"tokens": 2_000_000}), "tokens"),
        (json!({}), json!({}), "tokens"),
    ];
    for (mut table, budget, ending) in cases {
        table["context_window"] = json!(200_000);
        let model = ScriptedModel::playing(then_fix(session()));
        let settings = driven_by(&model, json!({"budget": budget, "models": {"scripted": table}}));
        assert_eq!(Machine::with_shop(&[]).run(settings).json()["stop_reason"], ending);
    }
}

#[test]
fn a_stop_uses_up_neither_the_budget_nor_a_commands_time() {
    let machine = Machine::with_shop(&[]);
    // It cannot end while donegate is stopped, since nobody reads what it prints.
    let waits = "sleep 0.7654321; head -c 1000000 /dev/zero; sleep 0.3; touch ended";
    let model = ScriptedModel::playing(then_fix([Turn::sh(waits)]));
    let limits = json!({"budget": {"time": "20s"}, "policy": {"command_timeout": "15s"}});
    machine.task(driven_by(&model, limits));
    let mut run = machine.start(&["run", "--task", "task.toml"]);
    wait_until(|| is_running("0.7654321"));
    kill_process(Pid::from_child(&run.0), Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_secs(21));
    kill_process(Pid::from_child(&run.0), Signal::CONT).unwrap();
    assert!(run.0.wait().unwrap().success());
    let result = machine.json(&["show", "last"]);
    assert_eq!(result["changed_files"], json!(["checkout.sh", "ended"]));
    assert!(result["usage"]["seconds"].as_f64().unwrap() < 20.0, "{result}");
}

#[test]
fn the_time_budget_cuts_a_command_short_and_keeps_what_it_wrote() {
    let (machine, model) =
        (Machine::with_shop(&[]), ScriptedModel::playing([Turn::sh("touch begun; sleep 600")]));
    let result = machine.run(driven_by(&model, json!({"budget": {"time": "5s"}}))).exits(1).json();
    assert_eq!(result["stop_reason"], "time");
    assert_eq!(result["changed_files"], json!(["begun"]));
}

#[test]
fn an_unknown_price_is_said_and_a_cost_budget_for_it_is_refused() {
    let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing(then_fix([])));
    machine.run(driven_by(&model, json!({"budget": {"cost_usd": 1.0}}))).exits(2).says("price");
    let result = machine.run(driven_by(&model, json!({}))).exits(0).says("not metered").json();
    assert_eq!(result["usage"]["cost_usd"], Value::Null);
}

#[test]
fn a_stall_gets_two_notices_and_then_stops_the_run() {
    let timed = "echo \"failed in 0.$(date +%N)s\"; false";
    let same_error: Vec<String> = (0..20).map(|n| format!("cat absent # {n}")).collect();
    let cycles = [
        vec![timed],
        vec!["echo failed at tick $(date +%N); false"],
        vec!["echo a > x", "echo b > x"],
        vec!["ls", "pwd", "id"],
        same_error.iter().map(String::as_str).collect(),
    ];
    for cycle in cycles {
        let model = ScriptedModel::playing(cycle.iter().cycle().take(40).map(|it| Turn::sh(it)));
        let machine = Machine::with_shop(&[]);
        assert_eq!(
            machine.run(driven_by(&model, json!({}))).exits(1).json()["stop_reason"],
            "no_progress"
        );
        assert!(model.request_count() < 20 && machine.events("refusal").is_empty(), "{cycle:?}");
        assert_has(&last_request(&model).conversation(), "Make a new plan");
        assert_has(&last_request(&model).conversation(), "Narrow your scope");
    }
}

#[test]
fn different_calls_are_no_stall_unless_a_plan_stands_still() {
    let looks = || (0..42).map(|n| Turn::sh(&format!("grep -q word{n} test.sh")));
    let plan = Turn::call("update_plan", json!({"steps": [{"title": "Look", "status": "active"}]}));
    let machine = Machine::with_shop(&[]);
    machine.run(driven_by(&ScriptedModel::playing(then_fix(looks())), json!({}))).exits(0);
    assert!(machine.events("stall").is_empty());
    let planned = ScriptedModel::playing(then_fix([plan].into_iter().chain(looks())));
    let result =
        machine.run(driven_by(&planned, json!({}))).exits(1).says("plan stands still").json();
    assert_eq!(result["remaining"][0], "Planned: Look");
}

#[test]
fn many_different_tries_that_one_rule_refuses_are_no_stall() {
    let model = ScriptedModel::playing(then_fix(
        (0..15).map(|n| Turn::sh(&format!("echo {n} && touch a"))),
    ));
    let policy = json!({"rules": [{"command": "touch", "decision": "deny"}]});
    Machine::with_shop(&[]).run(driven_by(&model, json!({"policy": policy}))).exits(0);
}

#[test]
fn unusable_replies_are_explained_charged_and_bounded() {
    let unusable = [
        (Turn::call("run_command", "{\"command\":"), "not a JSON object"),
        (Turn::call("teleport", json!({})), "no such tool"),
        (Turn::text(""), "was empty"),
        (Turn::sh("touch ran").at_output_cap(), "output limit"),
    ];
    for (turn, advice) in unusable {
        let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing([turn]));
        let result = machine.run(driven_by(&model, priced(json!({})))).exits(1).json();
        assert_eq!((&result["usage"]["steps"], &result["changed_files"]), (&json!(6), &json!([])));
        assert!(result["usage"]["cost_usd"].as_f64().unwrap() > 0.0);
        assert_has(&last_request(&model).conversation(), advice);
    }
}

#[test]
fn a_model_that_ends_in_words_is_still_verified() {
    let model = ScriptedModel::playing([Turn::sh(shop::FIX), Turn::text("Done.")]);
    Machine::with_shop(&[]).run(driven_by(&model, json!({}))).exits(0);
    assert_eq!(model.request_count(), 3);
}

#[test]
fn a_failing_provider_is_retried_and_the_run_resumes_when_it_is_back() {
    let model = ScriptedModel::playing([
        Turn::sh("touch cut").cut(),
        Turn::status(503).header("Retry-After", "0"),
    ]);
    let machine = Machine::with_shop(&[]);
    let task = driven_by(&model, json!({"agent": {"retries": 5}}));
    assert_eq!(machine.run(task).exits(4).says("503").json()["status"], "error");
    assert_eq!(model.request_count(), 6);
    model.play(then_fix([]));
    assert_eq!(machine.json(&["resume", "last"])["changed_files"], json!(["checkout.sh"]));
}

#[test]
fn a_fallback_follows_a_dead_model_and_a_stronger_one_a_failed_attempt() {
    let [dead, spare, strong] =
        [vec![Turn::status(401)], vec![Turn::finish()], then_fix([])].map(ScriptedModel::playing);
    let agent = json!({"fallback_model": "spare", "strong_model": "strong"});
    let models = json!({"spare": endpoint(&spare), "strong": endpoint(&strong)});
    Machine::with_shop(&[])
        .run(driven_by(&dead, json!({"agent": agent, "models": models})))
        .exits(0);
    assert_eq!([&dead, &spare, &strong].map(ScriptedModel::request_count), [1, 1, 2]);
}

#[test]
fn a_pause_that_outlasts_the_run_goes_to_the_fallback_and_a_short_one_is_waited_out() {
    for (pause, requests) in [("86400", [1, 2]), ("1", [3, 0])] {
        let first =
            ScriptedModel::playing(then_fix([Turn::status(429).header("Retry-After", pause)]));
        let spare = ScriptedModel::playing(then_fix([]));
        let more = json!({
            "agent": {"fallback_model": "spare"},
            "models": {"spare": endpoint(&spare)},
            "budget": {"time": "2m"},
        });
        Machine::with_shop(&[]).run(driven_by(&first, more)).exits(0);
        assert_eq!([&first, &spare].map(ScriptedModel::request_count), requests);
    }
}

#[test]
fn a_malformed_finish_and_empty_replies_between_words_are_bounded_too() {
    let cycles = [
        vec![Turn::call("finish", json!({"summary": 5}))],
        vec![Turn::text("Let me see."), Turn::text("")],
    ];
    for cycle in cycles {
        let model = ScriptedModel::playing(cycle.into_iter().cycle().take(20));
        let result = Machine::with_shop(&[]).run(driven_by(&model, json!({}))).exits(1).json();
        assert_eq!(result["stop_reason"], "no_progress");
        assert!(model.request_count() < 20);
    }
}
