//! Resuming, cancelling, following up, forking and replaying.

use donegate_testkit::{ScriptedModel, Turn};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::runs::{
    Started, assert_has, by_history, driven_by, endpoint, is_running, last_request, on_shop,
    results_in, then_fix,
};
use crate::support::{Machine, shell_agent, shop, wait_until};

/// A run whose agent is inside `sleep SECONDS`.
fn asleep(machine: &Machine, model: &ScriptedModel, seconds: u32) -> Started {
    machine.task(driven_by(model, json!({})));
    let started = machine.start(&["run", "--task", "task.toml"]);
    wait_until(|| is_running(&format!("sleep {seconds}")));
    started
}

#[test]
fn a_kill_in_the_second_of_three_calls_repeats_only_that_one() {
    let sh = |command: &str| json!({"command": command});
    let three = Turn::sh("echo 1 >> log; mkdir build; touch build/warm")
        .and_call("run_command", sh("echo 2 >> log; [ ! -e build/warm ] || sleep 41821"))
        .and_call("run_command", sh("echo 3 >> log"));
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([three])));
    let started = asleep(&machine, &model, 41821);
    assert_eq!(machine.json(&["show", "last"])["status"], "running");
    machine.donegate(&["resume", "last"]).exits(2).says("another process");
    drop(started);
    wait_until(|| !is_running("sleep 41821"));
    assert_eq!(machine.json(&["list"])[0]["status"], "interrupted");
    machine.json(&["resume", "last"]);
    assert_has(&machine.patch(), "@@ -0,0 +1,3 @@\n+1\n+2\n+3\n");
    assert_eq!(results_in(&model.requests()[1]).len(), 3);
    assert_has(&last_request(&model).conversation(), "build output");
    assert_eq!(machine.json(&["resume", "last"])["success"], true);
    assert_eq!(model.request_count(), 3);
}

#[test]
fn cancel_and_ctrl_c_stop_a_run_and_keep_its_tree() {
    for (seconds, how) in [(41822, "cancel"), (41823, "ctrl-c"), (41824, "cancel after a crash")] {
        let turns = [Turn::sh("touch kept"), Turn::sh(&format!("sleep {seconds}"))];
        let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing(turns));
        let mut started = asleep(&machine, &model, seconds);
        match how {
            "ctrl-c" => kill_process(Pid::from_child(&started.0), Signal::INT).unwrap(),
            "cancel" => assert_eq!(machine.json(&["cancel", "last"])["status"], "cancelled"),
            _ => {
                started.0.kill().unwrap();
                machine.json(&["cancel", "last"]);
            }
        }
        assert!(!started.0.wait().unwrap().success());
        let result = machine.json(&["show", "last"]);
        assert_eq!(result["status"], "cancelled", "{how}");
        assert_eq!(result["changed_files"], json!(["kept"]), "{how}");
        wait_until(|| !is_running(&format!("sleep {seconds}")));
        machine.donegate(&["cancel", "last"]).exits(2).says("already finished");
    }
}

#[test]
fn a_follow_up_has_the_tree_and_the_conversation_and_a_verdict_of_its_own() {
    let mut turns = then_fix([]);
    turns.extend([Turn::sh("echo note > README"), Turn::finish()]);
    let (machine, model) = (Machine::with_shop(&[]), by_history(turns));
    machine.run(driven_by(&model, json!({"budget": {"attempts": 1, "steps": 2}}))).exits(0);
    let result = machine.json(&["continue", "last", "Add a README."]);
    assert_eq!(result["changed_files"], json!(["README", "checkout.sh"]));
    assert_eq!(machine.events("verification").len(), 2);
    assert_has(&last_request(&model).conversation(), "Add a README.");
}

#[test]
fn a_message_reaches_a_live_run_at_its_next_step() {
    let mut count = 0;
    let model = ScriptedModel::answering(move |request| {
        count += 1;
        match request.conversation().contains("Stop counting.") {
            true => Turn::sh(shop::FIX).and_call("finish", json!({})),
            false => Turn::sh(&format!("sleep 0.2; echo {count}")),
        }
    });
    let machine = Machine::with_shop(&[]);
    machine.task(driven_by(&model, json!({})));
    let mut started = machine.start(&["run", "--task", "task.toml"]);
    wait_until(|| model.request_count() > 0);
    machine.donegate(&["continue", "last", "Stop counting."]).exits(0);
    assert!(started.0.wait().unwrap().success());
}

#[test]
fn a_fork_starts_from_a_step_with_other_settings_and_leaves_the_original() {
    let give_up = Turn::call("give_up", json!({"reason": "Too hard."}));
    let model =
        ScriptedModel::playing([Turn::sh("touch first"), Turn::sh("touch second"), give_up]);
    let (machine, other) = (Machine::with_shop(&[]), ScriptedModel::playing(then_fix([])));
    let original = machine
        .run(driven_by(&model, json!({"models": {"other": endpoint(&other)}})))
        .exits(1)
        .json();
    let id = original["run_id"].as_str().unwrap();
    let fork = machine.json(&["fork", id, "--at", "1", "--set", "agent.model=other"]);
    assert_eq!(fork["changed_files"], json!(["checkout.sh", "first"]));
    assert_eq!(fork["forked_from"], json!(id));
    assert_has(&other.requests()[0].conversation(), "touch first");
    assert_eq!(machine.json(&["show", id]), original);
    machine.donegate(&["fork", id, "--at", "9"]).exits(2).says("no step 9");
    machine
        .donegate(&["fork", id, "--at", "1", "--set", "verify.command=true"])
        .exits(2)
        .says("cannot change");
}

#[test]
fn a_replay_needs_no_provider_and_finds_the_first_divergence() {
    let mut machine = Machine::with_shop(&[]);
    machine.set("SEASON", "summer");
    let turns = [
        Turn::call("read_file", json!({"path": "../no"})),
        Turn::finish(),
        Turn::sh("echo $SEASON > season"),
    ];
    let model = ScriptedModel::playing(then_fix(turns));
    machine.run(driven_by(&model, json!({"sandbox": {"pass_env": ["SEASON"]}}))).exits(0);
    drop(model);
    assert_eq!(machine.json(&["replay", "last"])["repeated"], 5);
    machine.set("SEASON", "winter");
    let divergence = &machine.donegate(&["replay", "last", "--json"]).exits(1).json()["divergence"];
    assert_eq!(divergence["step"], 3);
    assert_has(divergence["replayed"].as_str().unwrap(), "+winter");
}

#[test]
fn twenty_runs_at_once_on_one_store_all_finish() {
    let machine = Machine::with_shop(&[]);
    machine.task(on_shop(json!({"agent": shell_agent(shop::FIX)})));
    let mut started: Vec<Started> =
        (0..20).map(|_| machine.start(&["run", "--task", "task.toml"])).collect();
    assert!(started.iter_mut().all(|run| run.0.wait().unwrap().success()));
    let runs = machine.json(&["list"]);
    assert_eq!(runs.as_array().unwrap().iter().filter(|run| run["success"] == true).count(), 20);
}

#[test]
fn a_follow_up_on_a_pass_is_no_retry_and_one_that_could_not_begin_is_not_lost() {
    let (model, strong) =
        (ScriptedModel::playing(then_fix([])), ScriptedModel::playing([Turn::finish()]));
    let machine = Machine::with_shop(&[]);
    let settings =
        json!({"agent": {"strong_model": "strong"}, "models": {"strong": endpoint(&strong)}});
    machine.run(driven_by(&model, settings)).exits(0);
    machine.donegate(&["continue", "last", "Never.", "--set", "goal=other"]).exits(2);
    assert!(machine.events("message").is_empty());
    let keyless = ["continue", "last", "Look again.", "--set", "models.scripted.api_key_env=UNSET"];
    machine.donegate(&keyless).exits(2).says("UNSET");
    machine.json(&["resume", "last"]);
    assert_has(&last_request(&model).conversation(), "Look again.");
    assert_eq!(strong.request_count(), 0);
}
