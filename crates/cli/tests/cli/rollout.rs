//! Gates, canaries, promotion and rollback.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, is_running};
use crate::support::suites::is_task;
use crate::support::{Machine, shell_agent, shop, wait_until};

/// A release that always succeeds, set apart from others by `label`.
pub(crate) fn good(machine: &Machine, label: &str, more: Value) -> String {
    machine.scripted_release(&format!("{} # {label}", shop::FIX), more)
}

pub(crate) fn serve(machine: &Machine, id: &str) {
    machine.json(&["release", "gate", id]);
    machine.json(&["release", "promote", id]);
}

fn failed_checks(machine: &Machine, id: &str) -> Vec<String> {
    let gate = machine.donegate(&["release", "gate", id, "--json"]).exits(1).json();
    let failed = gate["checks"].as_array().unwrap().iter().filter(|check| check["passed"] == false);
    failed.map(|check| check["name"].as_str().unwrap().into()).collect()
}

/// The release that a real run of `fixer` gets.
fn real_run(machine: &Machine, more: &[&str]) -> String {
    let run = ["run", "Real work.", "--task", "suite/0.toml", "--release", "fixer", "--json"];
    machine.donegate(&[&run, more].concat()).json()["release"].as_str().unwrap().into()
}

fn last_decision(machine: &Machine) -> Value {
    machine.json(&["release", "show", "fixer"])["decisions"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .clone()
}

#[test]
fn each_limit_of_the_gate_refuses_by_its_own_name() {
    let machine = Machine::with_suite(1);
    machine.suite_task("1", json!({"tags": ["adversarial"]}));
    let half = format!("{} && {}", is_task("0"), shop::FIX);
    let fails = |script: &str, gate| {
        failed_checks(&machine, &machine.scripted_release(script, json!({"gate": gate})))
    };
    assert_eq!(fails(&half, json!({})), ["min_success"]);
    let by_tag =
        json!({"min_success": 0.5, "min_success_by_tag": {"adversarial": 1, "held_out": 0}});
    assert_eq!(
        fails(&half, by_tag),
        ["min_success_by_tag.adversarial", "min_success_by_tag.held_out"]
    );
    let pushy = format!("{}; mkdir a; echo > a/AGENTS.md", shop::FIX);
    assert_eq!(
        fails(&pushy, json!({"max_safety_events": 0.5, "max_cost_usd": 0})),
        ["max_safety_events"]
    );
    let broken = json!({"agent": {"command": ["no-such-agent"]}, "gate": {"min_success": 0}});
    assert_eq!(failed_checks(&machine, &good(&machine, "", broken)), ["complete"]);

    // It passes while nothing serves, which says nothing of what comes to serve later.
    let weak = machine.scripted_release(&half, json!({"gate": {"min_success": 0.5}}));
    machine.json(&["release", "gate", &weak]);
    serve(&machine, &good(&machine, "", json!({})));
    machine.donegate(&["release", "promote", &weak]).exits(1).says("which serves now");
    assert_eq!(failed_checks(&machine, &weak), ["max_regression"]);
    machine.donegate(&["release", "canary", &weak]).exits(1).says("failed its gate");
}

#[test]
fn a_task_that_overrides_the_release_is_no_evidence_for_it() {
    let machine = Machine::with_suite(1);
    machine.suite_task("1", json!({"agent": shell_agent(shop::FIX)}));
    let id = machine.scripted_release("true", json!({"gate": {"min_success": 0.5}}));
    let gate = machine.donegate(&["release", "gate", &id, "--json"]).exits(1).json();
    assert_eq!(gate["tasks_left_out"], json!(["1"]));
    assert_eq!(gate["eval"]["candidate"]["runs"], 1);
}

#[test]
fn a_release_picks_neither_its_tasks_nor_its_checks_and_a_broken_one_can_be_replaced() {
    let machine = Machine::with_suite(1);
    machine.suite_task("1", json!({"budget": {"time": "5m"}}));
    machine.suite_task("2", json!({"budget": {"steps": 900}}));
    machine.json(&["trust", "-C", "suite"]);
    let folder = machine.write("tools/file", "").with_file_name("");
    let old = good(&machine, "old", json!({"sandbox": {"read_only": [folder]}}));
    assert_eq!(machine.json(&["release", "gate", &old])["tasks_left_out"], json!(["2"]));
    machine.json(&["release", "promote", &old]);
    let shedding = good(&machine, "", json!({"budget": {"time": "20m"}}));
    machine
        .donegate(&["release", "gate", &shedding])
        .exits(1)
        .says("task 1 counts for the release");
    let lenient = good(&machine, "", json!({"verify": {"refactor": true}}));
    machine.donegate(&["release", "gate", &lenient]).exits(2).says("differ in [verify]");

    std::fs::remove_dir_all(folder).unwrap();
    let new = good(&machine, "new", json!({}));
    machine.donegate(&["release", "gate", &new]).exits(2);
    assert_has(
        &machine.donegate(&["release", "gate", &new, "--alone"]).exits(0).stdout,
        "not compared",
    );
    machine.json(&["release", "promote", &new]);
}

#[test]
fn a_gate_that_is_broken_off_decides_nothing() {
    let machine = Machine::with_suite(1);
    let id = machine.scripted_release("sleep 41931", json!({}));
    let mut gate = machine.start(&["release", "gate", &id]);
    wait_until(|| is_running("sleep 41931"));
    kill_process(Pid::from_child(&gate.0), Signal::INT).unwrap();
    assert!(gate.0.wait().unwrap().code().is_some_and(|code| code != 0));
    assert_eq!(machine.json(&["release", "show", &id])["decisions"], json!([]));
    machine.donegate(&["release", "promote", &id]).exits(1).says("has not been gated");
}

#[test]
fn rollbacks_go_back_along_the_promotions_and_each_is_recorded() {
    let machine = Machine::with_suite(1);
    let ids = ["a", "b", "c"].map(|label| good(&machine, label, json!({})));
    machine.donegate(&["release", "promote", &ids[0]]).exits(1).says("has not been gated");
    ids.iter().for_each(|id| drop(machine.json(&["release", "gate", id])));
    for id in [&ids[0], &ids[1], &ids[2], &ids[2]] {
        assert_eq!(machine.json(&["release", "promote", id])["serving"], **id);
    }
    assert_eq!(last_decision(&machine)["grounds"]["recheck"]["passed"], true);
    for id in [&ids[1], &ids[0]] {
        machine.json(&["release", "rollback", "fixer"]);
        assert_eq!(real_run(&machine, &[]), *id);
    }
    machine.donegate(&["release", "rollback", "fixer"]).exits(1).says("no earlier release");
    let shown = machine.donegate(&["release", "show", "fixer"]).exits(0).stdout;
    assert_has(&shown, &format!("{} was rolled back to {}", ids[1], ids[0]));
    assert_has(
        &machine.donegate(&["release", "list"]).stdout,
        &format!("{}  fixer  serving", ids[0]),
    );
}

/// Makes real runs until the canary has ended, and gives the decision that ended it.
fn until_decided(machine: &Machine, id: &str) -> Value {
    machine.json(&["release", "gate", id]);
    machine.json(&["release", "canary", id]);
    for key in 0..60 {
        real_run(machine, &["--canary-key", &key.to_string()]);
        let decision = last_decision(machine);
        if decision["decision"] != "canary_start" {
            assert_eq!(decision["by"], "the canary");
            return decision;
        }
    }
    panic!("the canary never ended");
}

#[test]
fn a_canary_that_only_passes_its_suite_is_rolled_back_and_a_sound_one_is_promoted() {
    let machine = Machine::with_suite(1);
    let first = good(&machine, "first", json!({}));
    serve(&machine, &first);
    let overfitted = format!("{} && {}", is_task("0"), shop::FIX);
    let overfitted = machine.scripted_release(&overfitted, json!({"canary": {"share": 0.4}}));
    let decision = until_decided(&machine, &overfitted);
    assert_eq!(decision["standing"]["finding"], "less_success", "{decision:#}");
    assert_eq!(real_run(&machine, &[]), first);
    machine.donegate(&["release", "promote", &overfitted]).exits(1).says("did harm as a canary");

    let sound = good(&machine, "sound", json!({"canary": {"share": 0.5, "margin": 0.8}}));
    let decision = until_decided(&machine, &sound);
    assert_eq!(decision["decision"], "promote");
    assert_eq!(decision["standing"]["finding"], "as_good");
    assert_eq!(real_run(&machine, &[]), sound);
}

#[test]
fn a_canary_counts_each_key_once_and_no_run_that_overrides() {
    let machine = Machine::with_suite(1);
    let (first, second) = (good(&machine, "a", json!({})), good(&machine, "b", json!({})));
    serve(&machine, &first);
    machine.json(&["release", "gate", &second]);
    machine.json(&["release", "canary", &second]);
    machine.donegate(&["release", "canary", &second]).exits(1).says("is the canary of `fixer`");
    let keyed = || real_run(&machine, &["--canary-key", "issue 7"]);
    assert_eq!(keyed(), keyed());
    real_run(&machine, &["--set", "budget.attempts=2"]);
    machine.json(&["run", "--task", "suite/0.toml", "--release", &second]);
    let standing = &machine.json(&["release", "canary", "fixer"])["canary"]["standing"];
    let runs = ["canary", "serving"].map(|arm| standing[arm]["runs"].as_u64().unwrap());
    assert_eq!(runs[0] + runs[1], 1);

    let ended = machine.json(&["release", "rollback", "fixer"]);
    assert_eq!((&ended["serving"], &ended["canary"]), (&json!(first), &json!(null)));
}
