//! The built-in agent bears what models tend to do, and starts with what they would read first.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::Machine;
use crate::support::runs::{assert_has, driven_by, last_request, results_in, then_fix};

/// Plays the turns in a run that ends verified, and gives their results.
fn results(machine: &Machine, turns: impl IntoIterator<Item = Turn>) -> Vec<String> {
    let model = ScriptedModel::playing(then_fix(turns));
    machine.run(driven_by(&model, json!({}))).exits(0);
    results_in(&last_request(&model))
}

#[test]
fn quoted_arguments_are_understood_and_wrong_ones_named() {
    let turns = [
        Turn::call("read_file", json!({"path": "checkout.sh", "offset": "3", "limit": "1"})),
        Turn::call("run_command", json!({"command": "true", "background": "false"})),
        Turn::call("edit_file", json!({"path": "test.sh", "old": "a", "new": "b", "all": "some"})),
        Turn::call("read_file", json!({"path": "checkout.sh", "offset": -1})),
        Turn::call("read_file", json!({"path": "checkout.sh", "start_line": 2})),
    ];
    let results = results(&Machine::with_shop(&[]), turns);
    let expected = ["Lines 3 to 3", "Exit status 0", "`all` must", "offset", "`start_line`"];
    results.iter().zip(expected).for_each(|(result, words)| assert_has(result, words));
}

#[test]
fn calls_written_as_text_never_run_and_the_stop_names_the_servers_setting() {
    let call = json!({"name": "run_command", "arguments": {"command": "touch ran"}});
    let model = ScriptedModel::playing([Turn::text(format!("<tool_call>{call}</tool_call>"))]);
    let ended = Machine::with_shop(&[]).run(driven_by(&model, json!({}))).exits(1);
    let result = ended.json();
    assert_has(result["stop_message"].as_str().unwrap(), "--tool-call-parser");
    assert_eq!((&result["changed_files"], model.request_count()), (&json!([]), 3));
}

#[test]
fn a_commands_text_is_not_in_the_shells_arguments() {
    let long = format!("wc -l <<'END'\n{}END", "数,2,3\n".repeat(25_000));
    let turns = [Turn::sh(&long), Turn::sh("cat /proc/$$/cmdline; env; true needle")];
    let results = results(&Machine::with_shop(&[]), turns);
    assert_has(&results[0], "25000");
    assert!(results[1].contains("PATH=") && !results[1].contains("needle"), "{}", results[1]);
}

#[test]
fn polling_a_log_is_a_stall_only_if_nothing_runs() {
    let job = json!({"command": "echo up > /tmp/log; sleep 300", "background": true});
    for (start, exit) in [
        (Turn::call("run_command", job), 0),
        (Turn::sh("echo up > /tmp/log; sleep 300 &"), 0),
        (Turn::sh("echo up > /tmp/log"), 1),
    ] {
        let polls = vec![Turn::sh("sleep 0.01; tail -1 /tmp/log"); 12];
        let model = ScriptedModel::playing(then_fix([start].into_iter().chain(polls)));
        Machine::with_shop(&[]).run(driven_by(&model, json!({}))).exits(exit);
    }
}

#[test]
fn base64_is_left_out_and_cannot_be_lost_by_writing_the_mark() {
    let page = format!("<img src=\"data:image/png;base64,{}\">\n", "iVBORw0K".repeat(9000));
    let marked = format!("[… {} bytes of base64 left out …]", 72_000);
    let machine = Machine::with_shop(&[("page.html", page.as_str())]);
    let turns = [
        Turn::call("read_file", json!({"path": "page.html"})),
        Turn::call("write_file", json!({"path": "page.html", "content": marked})),
    ];
    assert_has(&results(&machine, turns)[0], &format!("base64,{marked}\">"));
    assert!(!machine.patch().contains("page.html"));
}

#[test]
fn a_latin_1_file_takes_no_utf_8() {
    let edit = |new: &str| Turn::call("edit_file", json!({"path": "a", "old": "x=1", "new": new}));
    let turns = [
        Turn::sh("printf 'x=1 # caf\\351' > a"),
        edit("x='é'"),
        Turn::call("write_file", json!({"path": "a", "content": "x=2 # caf\u{fffd}"})),
        edit("x=3"),
        Turn::sh("printf 'x=3 # caf\\351' | cmp - a && rm a"),
    ];
    let results = results(&Machine::with_shop(&[]), turns);
    let expected = ["not UTF-8", "not UTF-8", "Edited", "Exit status 0"];
    results[1..].iter().zip(expected).for_each(|(result, words)| assert_has(result, words));
}

#[test]
fn the_first_request_shows_the_test_and_the_source_but_nothing_hidden() {
    let planted = "# Checkout takes the discount off twice: planted\n";
    let machine =
        Machine::with_shop(&[("private/checkout.sh", planted), ("held/discount_test.sh", planted)]);
    let model = ScriptedModel::playing(then_fix([]));
    let more = json!({"policy": {"hidden": ["private"]}, "verify": {"hidden": "repo/held"}});
    machine.run(driven_by(&model, more));
    let first = model.requests()[0].conversation();
    assert_has(&first, "due=$(total 100 10)");
    assert_has(&first, "# AGAIN");
    assert!(!first.contains("planted"), "{first}");
}
