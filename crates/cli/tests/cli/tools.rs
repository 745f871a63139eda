//! The built-in agent's tools, in the real sandbox.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::Machine;
use crate::support::runs::{assert_has, driven_by, is_running, last_request, results_in, then_fix};

/// Plays the turns in a run that ends verified, and gives their results.
fn results(
    machine: &Machine,
    settings: Value,
    turns: impl IntoIterator<Item = Turn>,
) -> Vec<String> {
    let model = ScriptedModel::playing(then_fix(turns));
    machine.run(driven_by(&model, settings)).exits(0);
    results_in(&last_request(&model))
}

fn read(path: &str) -> Turn {
    Turn::call("read_file", json!({"path": path}))
}

fn write(path: &str) -> Turn {
    Turn::call("write_file", json!({"path": path, "content": "new\n"}))
}

#[test]
fn file_tools_obey_policy_through_dots_and_links() {
    let machine = Machine::with_shop(&[("secrets/key", "hidden-text"), ("real.txt", "old\n")]);
    let outside = machine.write("outside.txt", "outside-text");
    let links =
        format!("ln -s {} out; ln -s AGENTS.md rules; ln -s real.txt link", outside.display());
    let refused = [
        read("../outside.txt"),
        read("out"),
        write("out"),
        write("rules"),
        write("x/../AGENTS.md"),
        read("secrets/key"),
    ];
    let count = refused.len();
    let turns = [Turn::sh(&links)]
        .into_iter()
        .chain(refused)
        .chain([write("link"), Turn::sh("rm out rules")]);
    let results = results(&machine, json!({"policy": {"hidden": ["secrets/**"]}}), turns);
    assert!(results[1..=count].iter().all(|it| it.starts_with("Refused.")), "{results:#?}");
    assert_eq!(machine.events("refusal").len(), count);
    assert_eq!(machine.read("outside.txt"), "outside-text");
    assert_has(&machine.patch(), "-old\n+new\n");
    assert_has(&machine.patch(), "new file mode 120000");
}

#[test]
fn an_edit_of_several_parts_is_all_or_nothing_and_keeps_the_mode() {
    let machine = Machine::with_shop(&[]);
    let edit = |second: &str| {
        Turn::call(
            "edit_file",
            json!({"path": "-a 数据", "old": "one", "new": "1", "more": [{"old": second, "new": "2"}]}),
        )
    };
    let make = Turn::sh("printf 'one\\r\\ntwo' > './-a 数据'; chmod +x './-a 数据'");
    let results = results(&machine, json!({}), [make, edit("too"), read("-a 数据"), edit("two")]);
    assert_has(&results[1], "2: two");
    assert_has(&results[2], "one\r\ntwo");
    assert_has(&machine.patch(), "new file mode 100755");
    assert_has(&machine.patch(), "+1\r\n+2\n\\ No newline");
}

#[test]
fn odd_files_are_described_or_capped() {
    let make = Turn::sh(
        "mkdir build; cd build; head -c 5000000 /dev/zero | tr '\\0' x > line; printf 'a\\0b' > bin; mkfifo pipe",
    );
    let turns = [
        make,
        read("build/line"),
        read("build/bin"),
        read("build/pipe"),
        read("build"),
        read("absent"),
    ];
    let results = results(&Machine::with_shop(&[]), json!({}), turns);
    assert!(results[1].len() < 25_000 && results[1].contains("bytes left out"));
    for (result, words) in
        results[2..].iter().zip(["binary", "not a regular file", "folder", "no such file"])
    {
        assert_has(result, words);
    }
}

#[test]
fn search_and_listing_see_new_files_and_skip_ignored_ones() {
    let machine = Machine::with_shop(&[("src/old.py", "Needle = 1\r\n"), ("gone.py", "needle\n")]);
    let turns = [
        Turn::sh("rm gone.py; mkdir build; echo needle | tee build/out.py src/new.py notes.txt"),
        Turn::call("search", json!({"pattern": "needle( = 1)?$", "glob": "*.py"})),
        Turn::call("list_files", json!({"glob": "*.py"})),
        Turn::call("list_files", json!({})),
        Turn::call("search", json!({"pattern": "("})),
    ];
    let results = results(&machine, json!({}), turns);
    assert_has(&results[1], ">\nsrc/new.py:1: needle\nsrc/old.py:1: Needle = 1\n<");
    assert_has(&results[2], ">\nsrc/new.py\nsrc/old.py\n<");
    assert_has(&results[3], "build/\n");
    assert_has(&results[4], "not valid");
}

#[test]
fn long_output_becomes_a_summary_and_a_reference() {
    let page = Turn::call("read_output", json!({"call": 1, "offset": 25000, "limit": 2}));
    let turns = [Turn::sh("seq 20000; echo 'error: in the middle'; seq 20001 40000"), page];
    let results = results(&Machine::with_shop(&[]), json!({}), turns);
    assert!(results[0].len() < 25_000 && !results[0].contains("\n25000\n"));
    for words in ["\n1\n2\n", "\n40000\n", "20001: error: in the middle", "as call 1"] {
        assert_has(&results[0], words);
    }
    assert_has(&results[1], ">\n24999\n25000\n<");
}

#[test]
fn a_job_can_be_polled_without_a_stall_and_is_gone_before_verification() {
    let start =
        Turn::call("run_command", json!({"command": "echo up; sleep 41811", "background": true}));
    let polls = vec![Turn::call("wait", json!({"job": 1, "seconds": 0})); 12];
    let machine = Machine::with_shop(&[]);
    let results = results(&machine, json!({}), [start].into_iter().chain(polls));
    assert_has(&results[..13].concat(), "\nup\n");
    assert_has(&results[12], "still running");
    assert!(machine.events("stall").is_empty() && !is_running("sleep 41811"));
}

#[test]
fn a_command_is_killed_at_its_limit_and_its_output_comes_back() {
    let turns = [Turn::sh("echo begun; trap '' TERM; sleep 41812")];
    let results =
        results(&Machine::with_shop(&[]), json!({"policy": {"command_timeout": "1s"}}), turns);
    assert_has(&results[0], "time limit");
    assert_has(&results[0], "begun");
}

#[test]
fn the_strict_preset_takes_only_listed_programs_and_no_shell() {
    let run = |words: Value| Turn::call("run_command", json!({"command": words}));
    let fix = run(json!(["sed", "-i", "/AGAIN/d", "checkout.sh"]));
    let model = ScriptedModel::playing([
        Turn::sh("sed --version"),
        run(json!(["touch", "a"])),
        fix,
        Turn::finish(),
    ]);
    let policy = json!({"strict": true, "rules": [{"command": "sed", "decision": "allow"}]});
    let machine = Machine::with_shop(&[]);
    let result = machine.run(driven_by(&model, json!({"policy": policy}))).exits(0).json();
    assert_eq!(machine.events("refusal").len(), 2);
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
}

#[test]
fn tools_can_be_denied_or_limited_by_phase() {
    let plan = Turn::call(
        "update_plan",
        json!({"steps": [{"title": "Fix the total", "status": "active"}]}),
    );
    let model = ScriptedModel::playing(then_fix([write("early.txt"), read("checkout.sh"), plan]));
    let settings = json!({"agent": {"phases": {"unplanned": ["@read"]}}, "policy": {"tools": {"search": "deny"}}});
    let machine = Machine::with_shop(&[]);
    let result = machine.run(driven_by(&model, settings)).exits(0).json();
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
    assert_has(&results_in(&last_request(&model))[0], "until you have called update_plan");
    assert!(!last_request(&model).tools().contains(&"search"));
    assert_has(&machine.donegate(&["show", "last"]).stdout, "[active] Fix the total");
}
