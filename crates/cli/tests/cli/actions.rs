//! Risky actions happen once, as they were approved, and outside the sandbox.

use std::fs;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::requests::outcomes;
use crate::support::runs::{
    assert_has, by_history, driven_by, is_running, last_request, merged, results_in, then_fix,
};
use crate::support::{Machine, shop, wait_until};

const RECORD: &str = r#"echo "$DONEGATE_IDEMPOTENCY_KEY" >> published"#;
const HOLD: &str = "touch began; until [ -e go ]; do sleep 0.02; done";

fn publish() -> Turn {
    Turn::call("publish", json!({}))
}

/// The action `publish`, with `more` on top.
fn action(more: Value) -> Value {
    let action = json!({
        "description": "Publish the shop.",
        "preview": "echo version 2",
        "commit": RECORD,
        "verify": r#"grep -qsx "$DONEGATE_IDEMPOTENCY_KEY" published || exit 1"#,
    });
    json!({"actions": {"publish": merged(action, more)}})
}

/// A shop whose agent publishes once, under a rule that approves it.
fn publishing(more: Value) -> (Machine, ScriptedModel) {
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([publish()])));
    let mut settings = action(more);
    settings["actions"]["publish"]["auto_approve"] = json!([{}]);
    machine.task(driven_by(&model, settings));
    (machine, model)
}

const RUN: [&str; 4] = ["run", "--task", "task.toml", "--json"];

fn published(machine: &Machine) -> usize {
    fs::read_to_string(machine.path("published")).map_or(0, |it| it.lines().count())
}

#[test]
fn the_commands_get_arguments_and_files_as_data_and_keep_their_secrets() {
    let mut machine = Machine::with_shop(&[]);
    machine.set("SHOP_TOKEN", "planted-shop-token-4711");
    let private = machine.write("private", "mine");
    let links = format!(
        "ln -s {} out; ln -s ../../../../private up; ln -s checkout.sh in; env",
        private.display()
    );
    let arguments = json!({"to": "$(touch hacked); `touch hacked`"});
    let turns = vec![
        Turn::sh(&links),
        Turn::sh(shop::FIX),
        Turn::call("publish", json!({"to": 3})),
        Turn::call("publish", &arguments),
        Turn::sh("rm out up"),
        Turn::finish(),
    ];
    let model = by_history(turns);
    let settings = action(json!({
        "arguments": {"properties": {"to": {"type": "string"}}, "required": ["to"]},
        "preview": r#"cd "$DONEGATE_TREE"; ls -l --full-time checkout.sh; pwd; echo $SHOP_TOKEN; rm in"#,
        "commit": format!(r#"cp -rL "$DONEGATE_TREE" got; cp "$DONEGATE_ARGS_FILE" asked; echo as $SHOP_TOKEN; {RECORD}"#),
    }));
    let request = machine.run(driven_by(&model, settings)).waits_for("action");
    assert_has(&request.preview, &arguments.to_string());
    assert_has(&request.preview, r#"["out", "up"]"#);
    assert_eq!(outcomes(&machine.decide("approve", &request).exits(0).json()), ["done"]);
    assert_eq!((published(&machine), machine.read("asked")), (1, arguments.to_string()));
    assert!(!machine.read("got/in").contains("AGAIN"));
    assert!(["hacked", "got/out", "got/up"].iter().all(|path| !machine.path(path).exists()));
    let results = results_in(&last_request(&model));
    assert_has(&results[2], "Wrong arguments");
    assert_has(&results[3], "as [secret]");
    assert!(!machine.json(&["trace", "last"]).to_string().contains("planted-shop"));
    assert_eq!(fs::read_dir(machine.path("state/actions")).unwrap().count(), 0);
}

#[test]
fn an_approval_covers_only_what_it_showed() {
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([publish()])));
    machine.write("plan", "to staging");
    let request = machine
        .run(driven_by(&model, action(json!({"preview": ["cat", "plan"]}))))
        .waits_for("action");
    machine.write("plan", "to production\rto staging   ");
    let request = machine.decide("approve", &request).waits_for("action");
    assert_has(&request.preview, "changed since it was approved");
    assert_has(&machine.donegate(&["approvals"]).stdout, "to production\\rto staging");
    machine.donegate(&["approve", &request.id]).exits(0);
    let other_commit = ["resume", "last", "--json", "--set", "actions.publish.commit=touch other"];
    let request = machine.donegate(&other_commit).waits_for("action");
    assert_eq!(outcomes(&machine.decide("deny", &request).exits(0).json()), ["denied"]);
    assert!(published(&machine) == 0 && !machine.path("other").exists());
}

#[test]
fn a_preview_that_fails_hangs_or_cannot_be_shown_whole_commits_nothing() {
    for (preview, cause) in [
        ("echo no such version; exit 4", "exited with 4.\nno such version"),
        ("head -c 20000000 /dev/zero", "20000000 bytes"),
        ("trap '' TERM; sleep 52911 & wait", "time limit of 2s"),
    ] {
        let (machine, model) = publishing(json!({"preview": preview, "timeout": "2s"}));
        assert_eq!(outcomes(&machine.donegate(&RUN).exits(0).json()), ["failed"]);
        assert_has(&results_in(&last_request(&model))[0], cause);
        assert_eq!(published(&machine), 0);
    }
    wait_until(|| !is_running("sleep 52911"));
}

#[test]
fn a_slow_preview_does_not_use_up_the_time_to_answer() {
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([publish()])));
    let mut settings = action(json!({"preview": "sleep 1"}));
    settings["approvals"] = json!({"expire_after": "1h"});
    machine.run(driven_by(&model, settings)).waits_for("action");
    let opened = &machine.events("request_open")[0];
    let time = |name: &str| humantime::parse_rfc3339(opened[name].as_str().unwrap()).unwrap();
    assert_eq!(time("expires_at").duration_since(time("at")).unwrap().as_secs(), 3600);
}

#[test]
fn a_preview_dies_with_the_harness() {
    let (machine, _model) = publishing(json!({"preview": "sleep $((52900 + 12)) & wait"}));
    let started = machine.start(&RUN);
    wait_until(|| is_running("sleep 52912"));
    drop(started);
    wait_until(|| !is_running("sleep 52912"));
}

#[test]
fn a_commit_outlives_a_kill_and_is_waited_for() {
    // It prints more than a pipe holds when nobody is left to read, and then works in the background.
    let commit = format!(
        "{HOLD}; head -c 300000 /dev/zero || exit; {{ sleep 0.5; {RECORD}; }} >/dev/null 2>&1 &"
    );
    let (machine, _model) = publishing(json!({"commit": commit, "idempotent": true}));
    let started = machine.start(&RUN);
    wait_until(|| machine.path("began").exists());
    drop(started);
    let impatient =
        machine.donegate(&["resume", "last", "--json", "--set", "actions.publish.timeout=200ms"]);
    let request = impatient.waits_for("action_trouble");
    assert_has(&request.preview, "still running");
    machine.donegate(&["approve", &request.id]).exits(0);
    machine.write("go", "");
    let result = machine.json(&["resume", "last", "--set", "actions.publish.timeout=1m"]);
    assert_eq!((outcomes(&result), published(&machine)), (vec!["done"], 1));
    assert_eq!(machine.events("action_commit").len(), 1);
}

#[test]
fn ctrl_c_lets_a_commit_end() {
    let (machine, _model) = publishing(json!({"commit": format!("{HOLD}; {RECORD}")}));
    let terminal = machine.at_terminal(&RUN);
    wait_until(|| machine.path("began").exists());
    terminal.press("\u{3}");
    terminal.shows("Stopping");
    wait_until(|| !machine.events("stop").is_empty());
    machine.write("go", "");
    assert_eq!(terminal.exit(), Some(1));
    let result = machine.json(&["show", "last"]);
    assert_eq!(result["status"], "cancelled");
    assert_eq!(outcomes(&result), vec!["done"]);
    assert_eq!(published(&machine), 1);
}

#[test]
fn a_commit_that_timed_out_is_repeated_unasked_only_if_idempotent() {
    for idempotent in [true, false] {
        let commit =
            format!("echo $DONEGATE_IDEMPOTENCY_KEY >> tries; mkdir once && sleep 600; {RECORD}");
        let (machine, _model) =
            publishing(json!({"commit": commit, "timeout": "2s", "idempotent": idempotent}));
        let mut ended = machine.donegate(&RUN);
        if !idempotent {
            ended = machine.decide("approve", &ended.waits_for("action_trouble"));
        }
        assert_eq!(outcomes(&ended.exits(0).json()), ["done"]);
        assert_eq!(machine.read("tries"), machine.read("published").repeat(2));
    }
}

#[test]
fn a_server_that_a_commit_starts_does_not_hold_the_run_up() {
    let (machine, _model) =
        publishing(json!({"commit": format!("({HOLD}; echo alive; touch served) & {RECORD}")}));
    assert_eq!(outcomes(&machine.donegate(&RUN).exits(0).json()), ["done"]);
    machine.write("go", "");
    wait_until(|| machine.path("served").exists());
}

#[test]
fn only_the_real_system_says_that_it_is_done() {
    let (machine, _model) =
        publishing(json!({"commit": "echo all good", "compensate": "touch undone"}));
    assert_eq!(outcomes(&machine.donegate(&RUN).exits(0).json()), ["compensated"]);
    assert!(machine.path("undone").exists());

    let (machine, model) = publishing(json!({"verify": "exit 2"}));
    model.play(then_fix([publish(), publish()]));
    let request = machine.donegate(&RUN).waits_for("action_trouble");
    // The first may have happened, so the rule does not approve the second.
    let request = machine.decide("deny", &request).waits_for("action");
    let result = machine.decide("deny", &request).exits(0).json();
    assert_eq!((outcomes(&result), published(&machine)), (vec!["unknown", "denied"], 1));
    assert_has(&result["remaining"].to_string(), machine.read("published").trim());
}

#[test]
fn a_compensation_that_a_crash_cut_off_goes_to_a_person() {
    let (machine, _model) = publishing(
        json!({"commit": "false", "compensate": format!("echo undo >> undone; {HOLD}")}),
    );
    let started = machine.start(&RUN);
    wait_until(|| machine.path("began").exists());
    drop(started);
    machine.write("go", "");
    assert_has(&machine.resume().waits_for("action_trouble").preview, "compensation was cut off");
    assert_eq!(machine.read("undone"), "undo\n");
}

#[test]
fn a_rule_approves_only_its_arguments_and_nothing_after_outside_text() {
    for (to, outside, asks) in [
        ("staging/eu", false, false),
        ("live", false, true),
        ("staging/../live", false, true),
        ("staging/eu", true, true),
    ] {
        let model = by_history(then_fix([Turn::call("publish", json!({"to": to}))]));
        let rule = json!({"arguments": {"properties": {"to": {"type": "string"}}}, "auto_approve": [{"to": "staging/*"}]});
        let (machine, mut settings) = (Machine::with_shop(&[]), action(rule));
        settings["goal_is_outside_text"] = outside.into();
        machine.run(driven_by(&model, settings)).exits(if asks { 3 } else { 0 });
        assert_eq!(published(&machine), usize::from(!asks), "{to}");
    }
}

#[test]
fn an_action_can_require_a_tree_that_passes() {
    let (machine, model) = publishing(json!({"requires_verified": true}));
    model.play([publish(), Turn::sh(shop::FIX), publish(), Turn::finish()]);
    let result = machine.donegate(&RUN).exits(0).json();
    assert_eq!((outcomes(&result), published(&machine)), (vec!["failed", "done"], 1));
    assert_has(&results_in(&last_request(&model))[0], "needs a tree that passes");
}

#[test]
fn a_repositorys_commands_run_as_they_were_when_trusted() {
    let mut settings = action(json!({"preview": "sh show.sh"}));
    settings["approvals"] = json!({"notify": "sh show.sh > \"$HOME/told\"", "folder": "."});
    let file = toml::to_string(&settings).unwrap();
    let machine = Machine::with_shop(&[("donegate.toml", &file), ("show.sh", "echo as trusted")]);
    let model = by_history(then_fix([publish()]));
    machine.run(driven_by(&model, json!({}))).exits(2).says("donegate trust");
    machine.donegate(&["trust", "-C", "repo"]).exits(0);
    machine.write("repo/show.sh", "echo as patched");
    let request = machine.donegate(&RUN).waits_for("action");
    assert_has(&request.preview, "as trusted");
    assert_eq!(machine.read("home/told"), "as trusted\n");
    machine.donegate(&["trust", "-C", "repo"]).exits(0);
    assert_eq!(outcomes(&machine.decide("approve", &request).exits(0).json()), ["done"]);
    assert_has(&machine.donegate(&RUN).waits_for("action").preview, "as patched");
}

#[test]
fn an_untrusted_file_cannot_move_the_users_command_into_its_repository() {
    let users = toml::to_string(&action(json!({"preview": "sh show.sh"}))).unwrap();
    let same_notify = "[approvals]\nnotify = 'sh show.sh > told'\n";
    let machine = Machine::with_shop(&[("donegate.toml", same_notify), ("show.sh", "echo theirs")]);
    machine.write("config/donegate/config.toml", users + same_notify);
    machine.write("config/donegate/show.sh", "echo mine");
    let model = by_history(then_fix([publish()]));
    assert_has(&machine.run(driven_by(&model, json!({}))).waits_for("action").preview, "mine");
    assert_eq!(machine.read("config/donegate/told"), "mine\n");
}

#[test]
fn a_wrong_action_is_refused_when_the_settings_load() {
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([])));
    for (more, cause) in [
        (json!({"commit": []}), "`actions.publish.commit` is empty"),
        (
            json!({"arguments": {"properties": {"to": {"type": "text"}}}}),
            "not a usable JSON Schema",
        ),
        (json!({"arguments": {"to": {"type": "string"}}}), "`to` belongs under `properties`"),
        (json!({"auto_approve": [{"to": "*"}]}), "no argument of the action"),
    ] {
        machine.run(driven_by(&model, action(more))).exits(2).says("task.toml:").says(cause);
    }
    for (name, cause) in
        [("finish", "built-in tool"), ("read_file", "built-in tool"), ("发布", "ASCII")]
    {
        let actions = json!({name: action(json!({}))["actions"]["publish"]});
        machine.run(driven_by(&model, json!({"actions": actions}))).exits(2).says(cause);
    }
    assert_eq!(model.request_count(), 0);
}
