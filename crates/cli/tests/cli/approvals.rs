//! A run waits for a person at no cost, and goes on with their word.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{
    assert_has, by_history, driven_by, is_running, last_request, results_in, then_fix,
};
use crate::support::{Machine, shop, wait_until};

/// Settings under which `touch` needs a person.
fn asking(model: &ScriptedModel, approvals: Value) -> Value {
    let rules = json!([{"command": "touch", "decision": "ask"}]);
    driven_by(model, json!({"policy": {"rules": rules}, "approvals": approvals}))
}

fn question() -> Turn {
    Turn::call("ask_user", json!({"question": "Which currency?"}))
}

#[test]
fn a_waiting_run_has_no_process_and_keeps_its_ignored_files() {
    let prepare = Turn::sh("mkdir build; echo warm > build/cache; sleep 52901 &");
    let model = by_history(then_fix([prepare, Turn::sh("touch approved; cat build/cache")]));
    let machine = Machine::with_shop(&[]);
    let request =
        machine.run(asking(&model, json!({}))).says("donegate approve ").waits_for("command");
    assert_eq!(request.preview, "touch approved; cat build/cache");
    wait_until(|| !is_running("sleep 52901"));
    assert_eq!(machine.json(&["approvals"])[0]["id"], request.id);
    assert_eq!(machine.resume().waits_for("command").id, request.id);
    machine.donegate(&["answer", &request.id, "yes"]).exits(2).says("not a question");
    let result = machine.decide("approve", &request).exits(0).json();
    assert_eq!(result["changed_files"], json!(["approved", "checkout.sh"]));
    assert_has(&results_in(&last_request(&model))[1], "warm");
    assert_eq!((model.request_count(), machine.json(&["approvals"])), (4, json!([])));
    machine.donegate(&["approve", &request.id]).exits(2).says("no such request");
}

#[test]
fn a_denial_and_an_answer_reach_the_model() {
    let (machine, model) =
        (Machine::with_shop(&[]), by_history(then_fix([Turn::sh("touch denied"), question()])));
    let request = machine.run(asking(&model, json!({}))).waits_for("command");
    machine.donegate(&["deny", &request.id, "Not on a Friday."]).exits(0);
    let request = machine.resume().waits_for("question");
    machine.donegate(&["approve", &request.id]).exits(2).says("donegate answer");
    machine.donegate(&["answer", &request.id, "欧元"]).exits(0);
    assert_eq!(machine.resume().exits(0).json()["changed_files"], json!(["checkout.sh"]));
    let results = results_in(&last_request(&model));
    assert_has(&results[0], "Not on a Friday.");
    assert_has(&results[1], "欧元");
}

#[test]
fn an_existing_test_may_change_only_once_a_person_agrees() {
    for (decision, exit) in [("approve", 0), ("deny", 1)] {
        let ask = Turn::call(
            "request_test_change",
            json!({"paths": ["test.sh"], "reason": "It is 70 now."}),
        );
        let edit = Turn::sh("sed -i s/90/70/g test.sh; sed -i 's/due - /due - 10 - /' checkout.sh");
        let (machine, model) =
            (Machine::with_shop(&[]), by_history(vec![ask, edit, Turn::finish()]));
        let request = machine
            .run(driven_by(&model, json!({"budget": {"attempts": 1}})))
            .waits_for("test_change");
        assert_has(&request.preview, "test.sh");
        machine.decide(decision, &request).exits(exit);
    }
}

#[test]
fn expiry_denies_and_a_late_approval_is_refused() {
    let (machine, model) =
        (Machine::with_shop(&[]), by_history(then_fix([Turn::sh("touch late")])));
    let request = machine.run(asking(&model, json!({"expire_after": "3s"}))).waits_for("command");
    wait_until(|| machine.json(&["approvals"]) == json!([]));
    machine.donegate(&["approve", &request.id]).exits(2).says("expired");
    assert_eq!(machine.resume().exits(0).json()["changed_files"], json!(["checkout.sh"]));
    assert_has(&results_in(&last_request(&model))[0], "in time");
}

#[test]
fn cancelling_withdraws_the_request() {
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([question()])));
    let request = machine.run(asking(&model, json!({}))).waits_for("question");
    assert_eq!(machine.json(&["cancel", "last"])["status"], "cancelled");
    machine.donegate(&["answer", &request.id, "Euro"]).exits(2);
    assert_eq!((machine.json(&["approvals"]), model.request_count()), (json!([]), 1));
}

#[test]
fn the_notify_command_gets_each_request_once_and_its_failure_stops_nothing() {
    let turns = then_fix([Turn::sh("touch \"a'; b\""), question()]);
    let (machine, model) = (Machine::with_shop(&[]), by_history(turns));
    let notify = "cat >> told; if grep -q currency told; then echo pager is down; exit 7; fi";
    let request = machine.run(asking(&model, json!({"notify": notify}))).waits_for("command");
    machine.resume().exits(3);
    let told: Value = serde_json::from_str(&machine.read("told")).unwrap();
    assert_eq!(
        [&told["id"], &told["preview"], &told["goal"]],
        [&request.id, "touch \"a'; b\"", shop::GOAL]
    );
    machine.decide("deny", &request).says("pager is down").waits_for("question");
    assert_has(machine.events("request_notify")[1]["error"].as_str().unwrap(), "exited with 7");
}

#[test]
fn a_terminal_is_asked_in_place() {
    let turns = [
        Turn::sh("touch one # \u{1b}[2Jhidden"),
        Turn::sh("touch two"),
        question(),
        Turn::sh("touch three"),
    ];
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix(turns)));
    machine.task(asking(&model, json!({})));
    let terminal = machine.at_terminal(&["run", "--task", "task.toml"]);
    assert_has(&terminal.shows("Approve?"), "│ touch one # \\u{1b}[2Jhidden");
    for (typed, shown) in [
        ("\n", "Approve?"),
        ("Y\n", "Approve?"),
        ("no, one is enough\n", "Type your answer"),
        ("Euro\n", "Approve?"),
    ] {
        terminal.press(typed);
        terminal.shows(shown);
    }
    terminal.press("later\n");
    assert_eq!(terminal.exit(), Some(3));
    let results = results_in(&last_request(&model));
    assert_has(&results[1], "one is enough");
    assert_has(&results[2], "Euro");

    // Another terminal may answer first.
    let terminal = machine.at_terminal(&["resume", "last"]);
    terminal.shows("Approve?");
    let id = machine.json(&["approvals"])[0]["id"].clone();
    machine.donegate(&["approve", id.as_str().unwrap()]).exits(0);
    assert_eq!(terminal.exit(), Some(0));
    assert_eq!(
        machine.json(&["show", "last"])["changed_files"],
        json!(["checkout.sh", "one", "three"])
    );
}
