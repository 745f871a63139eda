//! What the model sees, and the account of it.

use donegate_core::settings::Api;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{assert_has, driven_by, endpoint, last_request, then_fix};
use crate::support::{Machine, shop};

#[test]
fn the_first_request_holds_the_task_and_stays_small() {
    let skill = "---\nname: rounding\ndescription: How to round money\n---\nRound half to even.\n";
    let machine = Machine::with_shop(&[
        (".agents/skills/rounding/SKILL.md", skill),
        ("private/plans.md", "x"),
    ]);
    let model =
        ScriptedModel::playing(then_fix([Turn::call("load_skill", json!({"name": "rounding"}))]));
    let settings = json!({"criteria": ["Totals never go below zero."], "policy": {"hidden": ["private"]}, "review": {"enabled": false}});
    assert_eq!(machine.run(driven_by(&model, settings)).json()["status"], "needs_review");
    let first = &model.requests()[0];
    for words in
        [shop::GOAL, "below zero", "whole cents", "due 80", "checkout.sh", "How to round money"]
    {
        assert_has(&first.conversation(), words);
    }
    assert!(!first.conversation().contains("half to even"));
    assert!(!first.conversation().contains("plans.md"));
    assert_has(&last_request(&model).conversation(), "half to even");
    assert!(
        first.body["tools"].to_string().len() + first.body["messages"][0].to_string().len() < 8000
    );
}

#[test]
fn nested_rules_come_once_when_their_folder_is_touched_and_a_changed_file_is_noticed() {
    let machine =
        Machine::with_shop(&[("tax/AGENTS.md", "Rates are in basis points."), ("tax/rate", "1")]);
    let read = Turn::call("read_file", json!({"path": "tax/rate"}));
    let model = ScriptedModel::playing(then_fix([read, Turn::sh("echo 2 > tax/rate")]));
    machine.run(driven_by(&model, json!({}))).exits(0);
    let seen = |words: &str| {
        Vec::from_iter(model.requests().iter().map(|it| it.conversation().matches(words).count()))
    };
    assert_eq!(seen("basis points"), [0, 1, 1, 1]);
    assert_eq!(seen("Changed since you read it"), [0, 0, 1, 1]);
}

#[test]
fn a_window_smaller_than_the_settings_say_is_learnt_from_an_overflow() {
    for api in [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic] {
        let plan = Turn::call(
            "update_plan",
            json!({"steps": [{"title": "Count first", "status": "active"}]}),
        );
        let work = (1..25).map(|n| Turn::sh(&format!("seq {n}000 {n}400 | tee n")).thinking("Hm."));
        let mut turns = then_fix([plan, Turn::finish()].into_iter().chain(work)).into_iter();
        let model = ScriptedModel::answering(move |request| match request.tools().is_empty() {
            true => Turn::text("I have been counting."),
            false => turns.next().unwrap(),
        });
        let (model, machine) = (model.with_window(8000), Machine::with_shop(&[]));
        machine.run(driven_by(&model, json!({"models": {"scripted": {"api": api}}}))).exits(0);
        assert_eq!((model.refusals(), model.overflows()), (vec![], 1), "{api:?}");
        assert!(machine.events("compaction").len() > 1);
        for words in
            [shop::GOAL, "whole cents", "Count first", "The verifier refused", "been counting"]
        {
            assert_has(&last_request(&model).conversation(), words);
        }
    }
}

#[test]
fn context_gives_the_exact_request_of_every_step_and_what_was_left_out() {
    let small = ScriptedModel::playing([Turn::text("A summary.")]);
    let model =
        ScriptedModel::playing(then_fix((1..8).map(|n| Turn::sh(&format!("seq {n}000 {n}900")))));
    let models = json!({"scripted": {"context_window": 8000}, "small": endpoint(&small)});
    let machine = Machine::with_shop(&[]);
    machine
        .run(driven_by(&model, json!({"agent": {"small_model": "small"}, "models": models})))
        .exits(0);
    let mut sent = [model.requests(), small.requests()].concat();
    sent.sort_by_key(|request| request.arrived);
    assert!(small.request_count() > 0);
    for (step, request) in (1..).zip(&sent) {
        assert_eq!(
            machine.json(&["context", "last", &step.to_string(), "--request"]),
            request.body
        );
    }
    let manifest = machine.donegate(&["context", "last", &sent.len().to_string()]).exits(0).stdout;
    assert_has(&manifest, "AGENTS.md");
    assert_has(&manifest, "replaced by the summary");
    machine.donegate(&["context", "last", "99"]).exits(2).says("no step 99");
}

/// Plays `work` and the fix in a window of 8,000 tokens, and gives the requests that asked for work.
fn in_a_small_window(machine: &Machine, work: impl IntoIterator<Item = Turn>) -> String {
    let mut turns = then_fix(work).into_iter();
    let model = ScriptedModel::answering(move |request| match request.tools().is_empty() {
        true => Turn::text("A summary."),
        false => turns.next().unwrap(),
    });
    let model = model.with_window(8000);
    let models = json!({"scripted": {"context_window": 8000}});
    machine.run(driven_by(&model, json!({"models": models}))).exits(0);
    let requests = model.requests();
    requests.iter().filter(|it| !it.tools().is_empty()).map(|it| it.conversation()).collect()
}

#[test]
fn a_compaction_keeps_the_result_that_the_model_has_not_yet_seen() {
    let machine = Machine::with_shop(&[]);
    let work = (1..7).map(|n| {
        let command = format!("seq {n}000 {n}600; echo mark$(({n} * 11))");
        Turn::sh(&format!("seq {n}100 {n}700")).and_call("run_command", json!({"command": command}))
    });
    let seen = in_a_small_window(&machine, work);
    assert!(!machine.events("compaction").is_empty());
    (1..7).for_each(|n| assert_has(&seen, &format!("mark{}", n * 11)));
}

#[test]
fn nested_rules_too_long_for_the_window_are_cut() {
    let rules = "Rates are in basis points.\n".repeat(1200);
    let machine = Machine::with_shop(&[("tax/AGENTS.md", rules.as_str()), ("tax/rate", "1")]);
    let seen = in_a_small_window(&machine, [Turn::call("read_file", json!({"path": "tax/rate"}))]);
    assert_has(&seen, "basis points");
    assert_has(&seen, "bytes left out");
}
