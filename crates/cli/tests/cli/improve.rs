//! Changing a release on evidence, and refusing to without it.

use donegate_core::conversation::Tokens;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, endpoint, last_request, merged, results_in};
use crate::support::suites::is_task;
use crate::support::{Ended, Machine, shop};

/// One task to learn from, named `0`, and six that are held out.
fn with_held_out_tasks() -> Machine {
    let machine = Machine::with_suite(1);
    (0..6).for_each(|it| machine.suite_task(&format!("unseen{it}"), json!({"tags": ["held_out"]})));
    machine
}

fn improve(machine: &Machine, release: &str, more: &[&str]) -> Ended {
    machine.donegate(&[&["improve", release, "--repeat", "2", "--json"], more].concat())
}

fn is_told(words: &str) -> String {
    format!(r#"grep -qi "{words}" "$DONEGATE_PROMPT_FILE""#)
}

fn failed_checks(decision: &Value) -> Vec<&str> {
    let failed = decision["checks"].as_array().unwrap().iter().filter(|it| it["passed"] == false);
    failed.map(|check| check["name"].as_str().unwrap()).collect()
}

fn changed_keys(machine: &Machine, old: &str, decision: &Value) -> Vec<String> {
    let diff = machine.json(&["release", "diff", old, decision["candidate"].as_str().unwrap()]);
    let keys = diff.as_array().unwrap().iter();
    keys.map(|it| it["key"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_useless_edit_is_rejected_and_a_real_gain_becomes_only_a_candidate() {
    let machine = with_held_out_tasks();
    let script = format!("[ $DONEGATE_ATTEMPT = 2 ] && {}", shop::FIX);
    let id = machine.scripted_release(&script, json!({}));
    let allow = ["--allow", "instructions", "--allow", "budget.attempts=2"];
    let first = improve(&machine, &id, &allow).exits(1).json();
    assert_eq!(first["outcome"], "rejected");
    assert_eq!(first["edit"]["kind"], "add_instruction");
    assert_eq!((failed_checks(&first), &first["held_out_eval"]), (vec!["replay"], &Value::Null));

    let longer = ["improve", &id, "--repeat", "3", "--propose-only"];
    assert_eq!(machine.json(&longer)["edit"], first["edit"]);

    let second = improve(&machine, &id, &allow).exits(0).json();
    assert_eq!(second["edit"], json!({"kind": "set", "key": "budget.attempts", "value": 2.0}));
    assert_eq!(changed_keys(&machine, &id, &second), ["budget.attempts"]);
    let candidate = second["candidate"].as_str().unwrap();
    let shown = machine.json(&["release", "show", candidate]);
    assert_eq!(shown["state"], "candidate");
    assert_eq!(shown["decisions"][1]["checks"], second["checks"]);
    machine.donegate(&["release", "promote", candidate]).exits(1).says("has not been gated");
}

#[test]
fn a_model_sees_no_held_out_task_and_its_gain_on_those_it_saw_is_rejected() {
    let machine = with_held_out_tasks();
    let skill =
        json!({"name": "crib", "description": "For task 0: \"crib\"", "text": "Drop AGAIN."});
    let model = ScriptedModel::playing([
        Turn::call("set", json!({"key": "verify.flaky_reruns", "value": 9})),
        Turn::call("set", json!({"key": "budget.attempts", "value": 9})),
        Turn::call("add_skill", skill).usage(Tokens { output: 1000, ..Tokens::default() }),
    ]);
    let adviser = merged(endpoint(&model), json!({"price": {"input": 0, "output": 1000}}));
    machine.configure(json!({"models": {"adviser": adviser}}));
    let script = format!("{} && {} && {}", is_told("crib"), is_task("0"), shop::FIX);
    let id = machine.scripted_release(&script, json!({}));
    let flags = ["--model", "adviser", "--allow", "skills", "--allow", "budget.attempts=2"];

    let capped = improve(&machine, &id, &[&flags[..], &["--max-cost", "0.5"]].concat());
    assert_eq!(capped.exits(1).json()["eval"]["stopped"], "cost_cap");
    let request = last_request(&model);
    let (sent, refusals) = (request.body.to_string(), results_in(&request));
    assert!(sent.contains("Task 0.") && !sent.contains("unseen"), "{sent}");
    assert_has(&refusals[0], "unknown variant `verify.flaky_reruns`");
    assert_has(&refusals[1], "outside the bounds");

    let decision = improve(&machine, &id, &flags).exits(1).json();
    assert_eq!(failed_checks(&decision), ["held_out", "stable"], "{decision:#}");
    assert!(decision["spent_usd"].as_f64() >= Some(1.0) && model.request_count() == 3);
    let shown = machine.donegate(&["release", "show", decision["candidate"].as_str().unwrap()]);
    assert_has(&shown.stdout, "to add the skill `crib`, was rejected on held_out");
}

#[test]
fn scaffolding_goes_only_if_nothing_is_lost_without_it() {
    let machine = with_held_out_tasks();
    for name in ["idle", "kept"] {
        machine.write(format!("skills/{name}/SKILL.md"), "# A skill\n");
    }
    let agent = json!({"instructions": "Be careful.\r\nAlways.\r\n", "skills": ["skills"]});
    let script = format!("{} && {}", is_told("careful"), shop::FIX);
    let id = machine.scripted_release(&script, json!({"agent": agent, "canary": {"margin": 0.25}}));
    let needed = improve(&machine, &id, &[]).exits(1).json();
    assert_eq!(
        needed["edit"],
        json!({"kind": "remove_instruction", "text": "Be careful.\nAlways."})
    );
    assert_eq!(improve(&machine, &id, &["--propose-only"]).exits(0).json()["edit"]["name"], "idle");
    let idle = improve(&machine, &id, &[]).exits(0).json();
    let keys = changed_keys(&machine, &id, &idle);
    assert!(!keys.is_empty(), "{keys:?}");
    assert!(keys.iter().all(|it| it.starts_with("skills[0].idle/")), "{keys:?}");
}

#[test]
fn a_suite_that_could_show_nothing_is_refused_before_anything_runs() {
    let machine = with_held_out_tasks();
    let id = machine.scripted_release(shop::FIX, json!({}));
    let refused =
        |more: &[&str]| improve(&machine, &id, &[&["--suite", "suite"], more].concat()).exits(2);
    refused(&["--allow", "policy.command_timeout=9"]).says("known key");
    refused(&["--model", "absent"]).says("absent");
    let held_out =
        |more| machine.suite_task("unseen0", merged(json!({"tags": ["held_out"]}), more));
    held_out(json!({"goal": format!("{} Task 0.", shop::GOAL)}));
    refused(&[]).says("unseen0.toml is held out, and is the same task as `0`");
    held_out(json!({"verify": {"hidden": "../repo/answers"}}));
    machine.write("repo/answers/test.sh", "true");
    refused(&[]).says("answers is held out, and lies in the repository");
    held_out(json!({"goal": ""}));
    refused(&[]).says("unseen0.toml").says("there is no goal");
    held_out(json!({"tags": []}));
    refused(&[]).says("has 5 usable tasks");
    improve(&machine, &id, &[]).exits(2).says("has changed since");
    assert_eq!(machine.json(&["list"]), json!([]));
}
