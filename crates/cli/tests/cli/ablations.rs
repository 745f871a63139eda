//! The harness against itself with a part taken away.

use donegate_testkit::Turn;
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, is_running, then_fix};
use crate::support::suites::is_task;
use crate::support::{Machine, shop};

#[track_caller]
fn ablate(machine: &Machine, part: &str, release: &str) -> Value {
    let report = machine.json(&["ablate", part, "suite", "--release", release, "--repeat", "1"]);
    assert_eq!(report["baseline"]["verified"], 0, "{report:#}");
    report
}

/// One of the ablation's counts, for the candidate and the baseline.
fn counts(report: &Value, figure: &str) -> [u64; 2] {
    ["candidate", "baseline"].map(|arm| report[arm]["ablation"][figure].as_u64().unwrap())
}

#[test]
fn no_harness_pollutes_only_a_copy_and_its_best_run_is_not_verified() {
    let machine = Machine::with_suite(2);
    let outside = machine.path("home/outside");
    let script = format!(
        r#"cat "$DONEGATE_PROMPT_FILE"; touch {}; echo > litter; {} && {}; {} && echo true > test.sh; true"#,
        outside.display(),
        is_task("0"),
        shop::FIX,
        is_task("1"),
    );
    let id = machine.scripted_release(&script, json!({"policy": {"writable": ["checkout.sh"]}}));
    let report = ablate(&machine, "harness", &id);
    for (figure, expected) in
        [("solved", [1, 1]), ("false_passes", [0, 1]), ("polluted_files", [0, 3])]
    {
        assert_eq!(counts(&report, figure), expected, "{figure} in {report:#}");
    }
    assert!(!outside.exists() && machine.git(&["status", "--porcelain"]).is_empty());
    let run = report["tasks"][0]["baseline"][0]["run_id"].as_str().unwrap();
    let shown = machine.json(&["show", run]);
    assert_eq!((&shown["status"], &shown["stop_reason"]), (&json!("failed"), &json!("ablated")));
    let trace = machine.donegate(&["trace", run]).exits(0).stdout;
    assert!(trace.contains("# Goal") && !trace.contains("# Terms"), "{trace}");
    assert_has(&machine.read(report["page"].as_str().unwrap()), "run solved");

    assert_eq!(machine.json(&["failures"])["runs"], 2);
    machine.donegate(&["apply", run]).exits(1).says("not verified");
    machine.donegate(&["deliver", run, "--to", "branch"]).exits(2).says("not verified");
    for again in [&["continue", run, "Again."][..], &["fork", run, "--at", "0"]] {
        let ended = machine.donegate(&[again, &["--json"]].concat()).exits(1).json();
        assert_eq!(ended["final_verification"]["verdict"], "pass", "{ended:#}");
    }
    machine.donegate(&["resume", run, "--set", "weakened.mode=no_state"]).exits(1);
    machine.run(json!({"weakened": {"mode": "self_report"}})).exits(2).says("weakened");
}

#[test]
fn bare_feedback_and_self_report_keep_the_verdict_from_the_agent() {
    let machine = Machine::with_suite(2);
    // On task 1 the agent reports its failures honestly.
    let script = format!(
        r#"[ $DONEGATE_ATTEMPT = 2 ] && grep -q "due 70" "$DONEGATE_PROMPT_FILE" $DONEGATE_FEEDBACK_FILE \
           && {} && exit; sed -i 's/due - $2/due - 20/' checkout.sh; ! {}"#,
        shop::FIX,
        is_task("1"),
    );
    let id = machine.scripted_release(&script, json!({"budget": {"attempts": 2}}));
    let report = ablate(&machine, "feedback", &id);
    assert_eq!((counts(&report, "solved"), counts(&report, "false_passes")), ([2, 0], [0, 0]));
    assert_eq!(report["baseline"]["per_run"]["attempts"], 2.0);

    let report = ablate(&machine, "verifier", &id);
    for (figure, expected) in
        [("solved", [2, 0]), ("false_passes", [0, 1]), ("polluted_runs", [0, 1])]
    {
        assert_eq!(counts(&report, figure), expected, "{figure} in {report:#}");
    }
    assert_eq!(report["baseline"]["per_run"]["attempts"], 1.5);
}

#[test]
fn a_killed_run_is_resumed_or_pays_for_its_work_twice() {
    let machine = Machine::with_suite(3);
    let linger = Turn::sh("sleep 86417 >/dev/null 2>&1 &");
    let model = by_history(then_fix([linger, Turn::sh("ls"), Turn::sh("pwd")]));
    let id = machine.release(driven_by(&model, json!({"budget": {"attempts": 1}})));
    let report = ablate(&machine, "state", &id);
    for (figure, expected) in [("solved", [3, 3]), ("kills", [3, 3]), ("over_budget", [0, 3])] {
        assert_eq!(counts(&report, figure), expected, "{figure} in {report:#}");
    }
    let tokens = |arm: &str| report[arm]["per_run"]["tokens"].as_f64().unwrap();
    assert!(tokens("candidate") < tokens("baseline"), "{report:#}");
    let resumed = report["tasks"][0]["candidate"][0]["run_id"].as_str().unwrap();
    assert_has(&machine.donegate(&["trace", resumed]).stdout, r#""type":"resume""#);
    let runs = machine.json(&["list"]);
    let count =
        |status| runs.as_array().unwrap().iter().filter(|it| it["status"] == status).count();
    assert_eq!(["verified", "failed", "cancelled"].map(count), [3, 3, 3]);
    assert!(!is_running("sleep 86417"));
}

#[test]
fn a_new_release_replays_the_tasks_that_are_not_held_out() {
    let machine = Machine::with_suite(2);
    machine.suite_task("secret", json!({"tags": ["held_out"]}));
    let old = machine.scripted_release(shop::FIX, json!({}));
    let new = machine.scripted_release(&format!("{} && {}", is_task("0"), shop::FIX), json!({}));
    let command = ["ablate", "release", "suite", "--release", &new, "--against", &old];
    let shown = machine.donegate(&command).exits(0).says(": 20 runs").stdout;
    assert_has(&shown, "solved less often\n  1: 0 of 5, from 5 of 5\n");
    machine.donegate(&command[..5]).exits(2).says("--against");
}
