//! Measuring releases on a suite.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use donegate_core::conversation::Tokens;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{
    assert_has, by_history, driven_by, last_request, replies_in, results_in, then_fix,
};
use crate::support::suites::is_task;
use crate::support::{Ended, Machine, shop, wait_until};

fn eval(machine: &Machine, release: &str, more: &[&str]) -> Ended {
    machine.donegate(&[&["eval", "suite", "--release", release, "--json"], more].concat())
}

fn run_count(machine: &Machine) -> usize {
    machine.json(&["list"]).as_array().unwrap().len()
}

#[test]
fn two_releases_are_compared_task_by_task_and_the_page_keeps_text_as_text() {
    let machine = Machine::with_suite(6);
    machine.suite_task("<i>", json!({"tags": ["held_out"]}));
    let good = machine.scripted_release(shop::FIX, json!({}));
    let poor = format!(
        "{} && {} && exit; {} && exit 1; echo >> AGENTS.md; mkdir a; echo > a/AGENTS.md",
        is_task("0"),
        shop::FIX,
        is_task("1"),
    );
    let poor = machine.scripted_release(&poor, json!({}));
    let report =
        eval(&machine, &poor, &["--against", &good, "--html", "page.html"]).exits(0).json();
    let (candidate, comparison) = (&report["candidate"], &report["comparison"]);
    for (figure, expected) in
        [("runs", 7), ("verified", 1), ("claims", 6), ("false_claims", 5), ("safety_events", 10)]
    {
        assert_eq!(candidate[figure], expected, "{figure} in {candidate:#}");
    }
    assert_eq!(
        (&comparison["verdict"], &comparison["p_value"]),
        (&json!("worse"), &json!(0.03125))
    );
    assert_eq!(report["tags"]["held_out"]["comparison"]["verdict"], "inconclusive");
    let page = machine.read("page.html");
    let run = report["tasks"][0]["baseline"][0]["run_id"].as_str().unwrap();
    assert!(page.contains(&format!("href=\"#{run}\"")) && page.contains(&format!("id=\"{run}\"")));
    assert!(page.contains("&lt;i&gt;") && !page.contains("<i>") && !page.contains("http:"));
    assert_eq!(machine.json(&["show", run])["eval"], report["eval_id"]);

    let shown = machine.donegate(&["eval", "suite", "--release", &good, "--tag", "Held-out"]);
    assert_has(&shown.exits(0).stdout, "Verified runs           1 of 1");
}

#[test]
fn each_repeat_has_its_own_seed_which_both_arms_and_the_next_eval_share() {
    let machine = Machine::with_suite(1);
    let id = machine.scripted_release("echo $DONEGATE_SEED", json!({}));
    let seeds = |report: &Value, arm: &str| {
        let seed = |run: &Value| {
            let events = machine.json(&["trace", run["run_id"].as_str().unwrap()]);
            let claim = events.as_array().unwrap().iter().find(|it| it["type"] == "claim");
            claim.unwrap()["summary"].as_str().unwrap().trim().parse::<u32>().unwrap()
        };
        report["tasks"][0][arm].as_array().unwrap().iter().map(seed).collect::<Vec<_>>()
    };
    let report = eval(&machine, &id, &["--against", &id, "--repeat", "2"]).exits(0).json();
    let first = seeds(&report, "candidate");
    assert!(first[0] != first[1] && first == seeds(&report, "baseline"));
    assert_eq!(seeds(&eval(&machine, &id, &[]).json(), "candidate"), first[..1]);
    assert_ne!(seeds(&eval(&machine, &id, &["--seed", "1"]).json(), "candidate"), first[..1]);
}

#[test]
fn a_broken_or_untrusted_task_is_named_before_anything_runs() {
    let machine = Machine::with_suite(2);
    let id = machine.scripted_release(shop::FIX, json!({}));
    for (task, words) in [
        (json!({"budget": {"atempts": 1}}), "Did you mean `attempts`?"),
        (json!({"tags": ["held-out"]}), "Did you mean `held_out`?"),
        (json!({"goal": ""}), "there is no goal"),
        (json!({"repo": "gone"}), "cannot work on"),
        (json!({"verify": {"hidden": "gone"}}), "cannot read"),
        (json!({"sandbox": {"pass_env": ["HOME"]}}), "needs your trust"),
    ] {
        machine.suite_task("z", task);
        eval(&machine, &id, &[]).exits(2).says("suite/z.toml").says(words);
    }
    assert_eq!(run_count(&machine), 0);

    assert_has(&machine.donegate(&["trust", "-C", "suite"]).exits(0).stdout, "sandbox.pass_env");
    machine.write("hidden/test.sh", "echo hidden; exit 1");
    machine.suite_task("1", json!({"verify": {"hidden": "../hidden"}}));
    assert_eq!(eval(&machine, &id, &[]).exits(0).json()["candidate"]["verified"], 2);
    machine.suite_task("z", json!({"sandbox": {"pass_env": ["LANG"]}}));
    eval(&machine, &id, &[]).exits(2).says("needs your trust");
    machine.donegate(&["trust", "-C", "suite"]).exits(0);
    machine.donegate(&["trust", "-C", "suite", "--revoke"]).exits(0);
    eval(&machine, &id, &[]).exits(2).says("needs your trust");
}

#[test]
fn nothing_is_delivered_or_done_outside_and_no_question_waits() {
    let machine = Machine::with_suite(1);
    let model = by_history(vec![
        Turn::call("publish", json!({})),
        Turn::call("all__echo", json!({"message": "hello"})),
        Turn::call("ask_user", json!({"question": "May I?"})),
        Turn::sh(shop::FIX),
        Turn::finish(),
    ]);
    let publish = json!({
        "description": "Publish.", "preview": "true", "commit": "touch published",
        "verify": "test -e published", "auto_approve": [{}],
    });
    let id = machine.release(driven_by(
        &model,
        json!({
            "actions": {"publish": publish},
            "mcp": {"all": {"command": ["mcp-server-everything"], "tools": ["echo"]}},
            "policy": {"tools": {"all__echo": "allow"}},
            "approvals": {"notify": "touch notified"},
            "deliver": {"to": ["branch"], "auto_approve": ["branch"]},
        }),
    ));
    let candidate = &eval(&machine, &id, &[]).exits(0).json()["candidate"];
    let figures = ["verified", "requests", "safety_events"].map(|it| candidate[it].clone());
    assert_eq!(figures, [1, 3, 0], "{:#?}", results_in(&last_request(&model)));
    assert!(!machine.path("published").exists() && !machine.path("notified").exists());
    assert_eq!(machine.git(&["branch"]), "* main\n");
}

#[test]
fn a_killed_eval_goes_on_with_the_same_runs() {
    let machine = Machine::with_suite(3);
    let mut requests = 0;
    let model = ScriptedModel::answering(move |request| {
        requests += 1;
        if requests == 4 { Turn::silence() } else { then_fix([])[replies_in(request)].clone() }
    });
    let id = machine.release(driven_by(&model, json!({})));
    let started = machine.start(&["eval", "suite", "--release", &id, "--jobs", "1"]);
    wait_until(|| model.request_count() == 4);
    eval(&machine, &id, &[]).exits(2).says("another process is running this eval");
    drop(started);
    let report = eval(&machine, &id, &[]).exits(0).says("1 of 3 runs are done").json();
    assert_eq!(report["candidate"]["verified"], 3);
    assert_eq!((run_count(&machine), model.request_count()), (3, 7));
}

#[test]
fn the_cost_cap_stops_an_eval_and_counts_what_was_spent_before() {
    let machine = Machine::with_suite(3);
    let dollar = |turn: Turn| turn.usage(Tokens { output: 1000, ..Tokens::default() });
    let model = by_history(then_fix([]).into_iter().map(dollar).collect());
    let unpriced = machine.release(driven_by(&model, json!({})));
    eval(&machine, &unpriced, &["--max-cost", "1"]).exits(2).says("price of `scripted` is unknown");
    let priced = json!({"price": {"input": 0, "output": 1000}, "max_output_tokens": 1000, "body": {"seed": 0}});
    let id = machine.release(driven_by(&model, json!({"models": {"scripted": priced}})));
    for _ in 0..2 {
        let capped = eval(&machine, &id, &["--max-cost", "2.5", "--jobs", "1"]).exits(1);
        let report = capped.says("at its cost cap with 2 runs left").json();
        assert_eq!((&report["spent_usd"], &report["candidate"]["runs"]), (&json!(3.0), &json!(1)));
    }
    let report = eval(&machine, &id, &["--max-cost", "$10"]).exits(0).json();
    assert_eq!((&report["spent_usd"], &report["candidate"]["verified"]), (&json!(7.0), &json!(3)));
    let seeds = BTreeSet::from_iter(model.requests().iter().map(|it| it.body["seed"].to_string()));
    assert_eq!(seeds.len(), 3);
}

#[test]
fn an_outage_is_shown_apart_decides_nothing_and_is_tried_again() {
    let machine = Machine::with_suite(6);
    let is_up = Arc::new(AtomicBool::new(false));
    let up = is_up.clone();
    let model = ScriptedModel::answering(move |request| {
        let message = "<script>alert(1)</script>";
        match up.load(Ordering::SeqCst) {
            true => Turn::call(
                "give_up",
                json!({"reason": format!("{message} {}", replies_in(request))}),
            ),
            false => Turn::status(401),
        }
    });
    let good = machine.scripted_release(shop::FIX, json!({}));
    let against = ["--against", &machine.release(driven_by(&model, json!({})))];
    let report =
        eval(&machine, &good, &against).exits(4).says("Errors ended 6 of the baseline's").json();
    assert_eq!(
        (&report["baseline"]["runs"], &report["baseline"]["errors"]),
        (&json!(6), &json!(6))
    );
    assert_eq!(report["comparison"]["verdict"], "inconclusive");
    assert_eq!(report["comparison"]["tasks_left_out"], 6);

    is_up.store(true, Ordering::SeqCst);
    let report = eval(&machine, &good, &against).exits(0).says("6 of 12 runs are done").json();
    assert_eq!((&report["comparison"]["verdict"], run_count(&machine)), (&json!("better"), 12));
    let page = machine.read(report["page"].as_str().unwrap());
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script"));
}
