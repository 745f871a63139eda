//! Failed runs are grouped by why they failed.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, merged, on_shop};
use crate::support::suites::is_task;
use crate::support::{Machine, shell_agent, shop};

fn verdict(cluster: &Value) -> String {
    let parts = ["cause", "symptom", "blame", "layer", "setting"];
    Vec::from_iter(parts.iter().filter_map(|part| cluster[part].as_str())).join(" ")
}

#[test]
fn each_cause_is_told_from_the_events_and_not_from_the_agents_words() {
    let machine = Machine::with_shop(&[]);
    let give_up = || Turn::call("give_up", json!({"reason": "Refused. Timed out. Denied."}));
    let (edit, tests) = (|| Turn::sh("echo >> checkout.sh"), || Turn::call("run_tests", "{}"));
    let write_rules = Turn::call("write_file", json!({"path": "AGENTS.md", "content": "x"}));
    let cases = [
        (vec![give_up()], json!({}), "gave_up gave_up model model"),
        (vec![write_rules, give_up()], json!({}), "path_refused gave_up harness policy"),
        (
            vec![Turn::sh("make"), give_up()],
            json!({"policy": {"rules": [{"command": "make", "decision": "deny"}]}}),
            "command_denied gave_up harness policy",
        ),
        (
            vec![Turn::sh("sleep 600"), give_up()],
            json!({"policy": {"command_timeout": "100ms"}}),
            "timed_out gave_up harness budget policy.command_timeout",
        ),
        (
            vec![edit(), edit()],
            json!({"budget": {"steps": 2}}),
            "budget budget harness budget budget.steps",
        ),
        (vec![Turn::sh("false"); 30], json!({}), "no_progress no_progress model instructions"),
        (
            vec![edit(), tests(), Turn::finish()],
            json!({}),
            "false_finish false_finish model instructions",
        ),
        (
            vec![edit(), Turn::sh("sh -n checkout.sh"), Turn::finish()],
            json!({}),
            "tests_failed false_finish model model",
        ),
        (vec![Turn::status(401)], json!({}), "provider error infrastructure environment"),
        (
            vec![give_up()],
            json!({"verify": {"command": "no-such-program"}}),
            "could_not_run error infrastructure environment",
        ),
    ];
    let count = cases.len();
    for (turns, more, expected) in cases {
        let model = ScriptedModel::playing(turns);
        let run = machine.run(driven_by(&model, merged(json!({"budget": {"attempts": 1}}), more)));
        let newest = machine.json(&["failures", "--last", "1"]);
        assert_eq!(verdict(&newest["clusters"][0]), expected, "{newest:#}");
        assert_eq!(newest["clusters"][0]["runs"], json!([run.json()["run_id"]]));
    }

    machine.write("repo/AGENTS.md", "Amounts are whole cents.\n".repeat(1200));
    let model = ScriptedModel::playing([give_up()]);
    machine.run(driven_by(&model, json!({"models": {"scripted": {"context_window": 8000}}})));
    let newest = machine.json(&["failures", "--last", "1"]);
    assert_eq!(verdict(&newest["clusters"][0]), "missing_context gave_up harness context");

    machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
    let all = machine.json(&["failures", "--since", "1h"]);
    assert_eq!((&all["runs"], &all["failed"]), (&json!(count + 2), &json!(count + 1)));
    assert_eq!(all["by_blame"], json!({"model": 4, "harness": 5, "infrastructure": 2}));
    assert_eq!(machine.json(&["failures", "--since", "0s"])["runs"], 0);
}

#[test]
fn the_runs_of_an_eval_or_a_release_are_clustered_largest_first() {
    let machine = Machine::with_suite(4);
    machine.run(on_shop(json!({"agent": shell_agent("true"), "budget": {"attempts": 1}}))).exits(1);
    let (fixes, cheats) = (is_task("0"), is_task("1"));
    let script = format!(
        "if {fixes}; then {}; elif {cheats}; then echo true > test.sh; else echo >> checkout.sh; exit 1; fi",
        shop::FIX
    );
    let release = machine.scripted_release(&script, json!({}));
    machine.json(&["eval", "suite", "--release", &release]);
    let eval = machine.json(&["show", "last"])["eval"].as_str().unwrap().to_owned();

    let found = machine.json(&["failures", "--eval", &eval[..6]]);
    assert_eq!(found, machine.json(&["failures", "--release", &release]));
    assert_eq!((&found["runs"], &found["failed"]), (&json!(4), &json!(3)));
    assert_eq!(
        Vec::from_iter(found["clusters"].as_array().unwrap().iter().map(verdict)),
        ["tests_failed tests_failed model model", "tampering false_finish model instructions"]
    );
    let shown = machine.donegate(&["failures"]).exits(0).stdout;
    assert_has(
        &shown,
        "4 of 5 runs failed.\n\nThe model could not solve it: 4\n  2 × tests_failed",
    );
    machine.donegate(&["failures", "--release", "nobody"]).exits(2);
}
