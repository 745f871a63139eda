//! Sub-agents and the reviewer.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{
    assert_has, by_history, driven_by, endpoint, last_request, results_in, then_fix,
};
use crate::support::{Machine, shell_agent, shop};

#[test]
fn researchers_run_in_parallel_with_a_fresh_context_and_only_read() {
    let ask = json!({"task": "Find the total."});
    let report =
        json!({"conclusion": "It is in total().", "references": ["checkout.sh:3", "test.sh:1"]});
    let read = Turn::call("read_file", json!({"path": "checkout.sh"}));
    let small = by_history(vec![Turn::sh("touch no"), read, Turn::call("report", report)]);
    let model =
        ScriptedModel::playing(then_fix([Turn::call("delegate", &ask).and_call("delegate", &ask)]));
    let machine = Machine::with_shop(&[]);
    let settings =
        json!({"agent": {"small_model": "small"}, "models": {"small": endpoint(&small)}});
    let result = machine.run(driven_by(&model, settings)).exits(0).json();
    assert_eq!(result["usage"]["steps"], 9);
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
    assert!(
        machine.events("thread_start")[2]["seq"].as_u64()
            < machine.events("thread_finish")[0]["seq"].as_u64()
    );
    let request = last_request(&small);
    assert!(!request.conversation().contains(shop::GOAL) && !request.tools().contains(&"delegate"));
    assert_has(&results_in(&last_request(&model))[1], "- checkout.sh:3\n- test.sh:1 (not opened");
}

#[test]
fn a_helper_can_write_holds_no_action_and_stops_at_its_share() {
    let (mut count, mut main) =
        (0, vec![Turn::finish(), Turn::call("delegate", json!({"task": "Fix.", "write": true}))]);
    let model = ScriptedModel::answering(move |request| {
        count += 1;
        match request.tools().contains(&"publish") {
            true => main.pop().unwrap(),
            false => Turn::sh(&format!("{}; echo {count}", shop::FIX)),
        }
    });
    let publish =
        json!({"description": "Publish.", "preview": "true", "commit": "true", "verify": "true"});
    let settings = json!({"budget": {"steps": 21}, "actions": {"publish": publish}});
    Machine::with_shop(&[]).run(driven_by(&model, settings)).exits(0);
    assert_eq!(model.request_count(), 2 + 5);
    assert_has(&results_in(&last_request(&model))[0], "spent its share of `steps`");
}

#[test]
fn a_blocking_finding_returns_as_feedback_and_the_reviewer_sees_only_the_change() {
    let review =
        |findings| Turn::call("review", json!({"summary": "Read it.", "findings": findings}));
    let reviewer = ScriptedModel::playing([
        review(json!([{"message": "Add a changelog.", "blocking": true}])),
        review(json!([])),
    ]);
    let script = format!(
        "echo private-reasoning; {}; grep -q changelog $DONEGATE_PROMPT_FILE && echo x > CHANGES",
        shop::FIX
    );
    let machine = Machine::with_shop(&[]);
    let result = machine.run(json!({
        "agent": shell_agent(&script),
        "verify": {"command": shop::VERIFY},
        "review": {"model": "reviewer"},
        "models": {"reviewer": endpoint(&reviewer)},
    }));
    let result = result.exits(0).json();
    assert_eq!(result["attempts"], 2);
    assert_eq!(result["review"]["summary"], "Read it.");
    let request = last_request(&reviewer);
    assert_has(&request.conversation(), "b/CHANGES");
    assert_eq!(request.tools(), ["review"]);
    assert!(!request.conversation().contains("private-reasoning"));
    assert!(!request.conversation().contains("whole cents"));
}

#[test]
fn a_reviewer_that_gives_no_opinion_grants_no_pass() {
    let (model, reviewer) =
        (ScriptedModel::playing(then_fix([])), ScriptedModel::playing([Turn::text("Fine.")]));
    let machine = Machine::with_shop(&[]);
    let settings =
        json!({"review": {"model": "reviewer"}, "models": {"reviewer": endpoint(&reviewer)}});
    machine.run(driven_by(&model, settings)).exits(4).says("no review");
    reviewer.play([Turn::call("review", json!({"summary": "Fine.", "findings": []}))]);
    machine.json(&["resume", "last"]);
}

#[test]
fn an_agent_does_not_stand_in_for_a_reviewer_whose_model_failed_earlier() {
    let approval = Turn::call("review", json!({"summary": "Mine is fine.", "findings": []}));
    let turns = [Turn::finish(), Turn::sh(shop::FIX), Turn::finish(), approval];
    let (model, dead) =
        (ScriptedModel::playing(turns), ScriptedModel::playing([Turn::status(401)]));
    let settings = json!({
        "agent": {"strong_model": "dead"},
        "review": {"model": "dead"},
        "models": {"dead": endpoint(&dead)},
    });
    Machine::with_shop(&[]).run(driven_by(&model, settings)).exits(4).says("`dead` failed");
    assert_eq!((model.request_count(), dead.request_count()), (3, 2));
}

#[test]
fn researchers_that_fail_together_all_move_to_the_next_model() {
    let ask = json!({"task": "Find the total."});
    let mut main = then_fix([Turn::call("delegate", &ask).and_call("delegate", &ask)]).into_iter();
    let model =
        ScriptedModel::answering(move |request| match request.tools().contains(&"report") {
            true => Turn::call("report", json!({"conclusion": "Found."})),
            false => main.next().unwrap(),
        });
    let dead = ScriptedModel::playing([Turn::status(401)]);
    let settings = json!({"agent": {"small_model": "dead"}, "models": {"dead": endpoint(&dead)}});
    Machine::with_shop(&[]).run(driven_by(&model, settings)).exits(0);
    assert_eq!((dead.request_count(), model.request_count()), (2, 5));
}

#[test]
fn researchers_together_cannot_spend_their_parents_budget() {
    let ask = json!({"task": "Find the total."});
    let six = (0..5).fold(Turn::call("delegate", &ask), |turn, _| turn.and_call("delegate", &ask));
    let (mut count, mut main) = (0, then_fix([six]).into_iter());
    let model = ScriptedModel::answering(move |request| {
        count += 1;
        match request.tools().contains(&"report") {
            true => Turn::call("search", json!({"pattern": format!("word{count}")})),
            false => main.next().unwrap(),
        }
    });
    Machine::with_shop(&[]).run(driven_by(&model, json!({"budget": {"steps": 25}}))).exits(0);
}

#[test]
fn a_diff_that_overflows_the_reviewers_window_is_cut_and_the_review_says_so() {
    let review = Turn::call("review", json!({"summary": "Fine.", "findings": []}));
    let reviewer = ScriptedModel::playing([review]).with_window(8000);
    let result = Machine::with_shop(&[]).run(json!({
        "agent": shell_agent(&format!("{}; seq 20000 > numbers", shop::FIX)),
        "verify": {"command": shop::VERIFY},
        "review": {"model": "reviewer"},
        "models": {"reviewer": endpoint(&reviewer)},
    }));
    assert_eq!(result.exits(0).json()["review"]["saw_whole_diff"], false);
}

#[test]
fn a_fork_can_add_a_review_and_a_resume_can_drop_one() {
    let (model, reviewer) =
        (ScriptedModel::playing(then_fix([])), ScriptedModel::playing([Turn::status(401)]));
    let machine = Machine::with_shop(&[]);
    machine.run(driven_by(&model, json!({"models": {"reviewer": endpoint(&reviewer)}}))).exits(0);
    machine.donegate(&["fork", "last", "--at", "2", "--set", "review.model=reviewer"]).exits(4);
    machine.json(&["resume", "last", "--set", "review.enabled=false"]);
    assert_eq!((model.request_count(), reviewer.request_count()), (2, 1));
}
