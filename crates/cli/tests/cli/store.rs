//! Stores that are old, too new, damaged or out of room.

use std::fs;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, on_shop, then_fix};
use crate::support::{Ended, Machine, shell_agent, shop};

const FORMATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats");

fn run_that_writes(machine: &Machine, text: &str) -> String {
    let agent = shell_agent(&format!("printf {text} > new; {}", shop::FIX));
    machine.run(on_shop(json!({"agent": agent}))).exits(0).json()["run_id"].as_str().unwrap().into()
}

fn sql(machine: &Machine, statement: &str) {
    let script = "import sqlite3, sys; sqlite3.connect('state/runs.db').executescript(sys.argv[1])";
    Ended::of(machine.program("python3").args(["-c", script, statement])).exits(0);
}

#[test]
fn a_newer_store_is_refused() {
    let machine = Machine::new();
    machine.json(&["list"]);
    sql(&machine, "UPDATE formats SET version = 999");
    machine.donegate(&["list"]).exits(4).says("Upgrade donegate");
}

#[test]
fn a_torn_event_or_a_damaged_blob_is_named_and_harms_no_other_run() {
    let machine = Machine::with_shop(&[]);
    let [torn, damaged, sound] =
        ["one", "two", "three"].map(|text| run_that_writes(&machine, text));
    sql(
        &machine,
        &format!("UPDATE events SET body = substr(body, 1, 20) WHERE run = '{torn}' AND seq = 3"),
    );
    machine.write(format!("state/blobs/{}", donegate_core::digest::Digest::of("two")), "tw");
    machine.donegate(&["diff", &torn]).exits(4).says(&format!("event 3 of run {torn} is damaged"));
    machine.donegate(&["apply", &damaged]).exits(4).says("is damaged");
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
    assert_eq!(machine.json(&["list"]).as_array().unwrap().len(), 3);
    machine.json(&["apply", &sound]);
}

#[test]
fn a_full_disk_is_named_and_the_run_resumes_once_there_is_room() {
    let machine = Machine::with_shop(&[]);
    let steps = (0..60).map(|n| Turn::sh(&format!("echo {n} >> count; seq {n}000 {n}999")));
    let model = by_history(then_fix(steps));
    machine.task(driven_by(&model, json!({"budget": {"tokens": 90_000_000}})));
    let script = r#"mkdir state && mount -t tmpfs -o size=1500k tmpfs state || exit 9
        "$0" run --task task.toml; echo "first: $?"
        mount -o remount,size=100m state && "$0" resume last && "$0" diff last"#;
    let ended = machine.in_mount_namespace(script).exits(0);
    assert_has(&ended.stdout, "first: 4");
    assert_has(&ended.stdout, &(0..60).map(|n| format!("+{n}\n")).collect::<String>());
    assert!(ended.stderr.contains("full") || ended.stderr.contains("No space"), "{}", ended.stderr);
}

/// The turns of the runs in every fixture.
fn fixture_model() -> ScriptedModel {
    let plan =
        Turn::call("update_plan", json!({"steps": [{"title": "Fix it", "status": "active"}]}));
    let ask = Turn::call("ask_user", json!({"question": "Which discount?"}));
    by_history(then_fix([plan, Turn::sh("echo kept > notes"), Turn::finish(), ask]))
}

#[test]
fn a_store_of_every_format_opens_and_its_runs_resume() {
    let fixtures: Vec<_> =
        fs::read_dir(FORMATS).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let (machine, model) = (Machine::new(), fixture_model());
        Ended::of(machine.program("tar").arg("xzpf").arg(&fixture)).exits(0);
        let runs = machine.json(&["list"]);
        let statuses: Vec<&Value> =
            runs.as_array().unwrap().iter().map(|run| &run["status"]).collect();
        assert_eq!(statuses, ["interrupted", "waiting", "verified"], "{}", fixture.display());
        let endpoint = format!("models.scripted.base_url={}", model.url());
        for id in runs.as_array().unwrap().iter().map(|run| run["run_id"].as_str().unwrap()) {
            let resume = || machine.donegate(&["resume", id, "--set", &endpoint, "--json"]);
            if let Some(request) = resume().json()["waiting_on"][0]["id"].as_str() {
                machine.json(&["answer", request, "The second."]);
            }
            assert_eq!(resume().exits(0).json()["changed_files"], json!(["checkout.sh", "notes"]));
            assert_has(machine.json(&["diff", id])["patch"].as_str().unwrap(), "+kept");
            assert_has(&machine.json(&["context", id, "4", "--request"]).to_string(), "due 80");
        }
    }
}

#[test]
#[ignore = "writes the fixture of a new format; see docs/reliability.md"]
fn write_format_fixture() {
    let (mut machine, model) = (Machine::with_shop(&[]), fixture_model());
    machine.set("PATH", "/usr/bin:/bin");
    machine.env.retain(|name, _| ["PATH", "HOME", "DONEGATE_HOME"].iter().any(|kept| name == kept));
    let waiting = machine.run(driven_by(&model, json!({}))).exits(3).json();
    machine.json(&["answer", waiting["waiting_on"][0]["id"].as_str().unwrap(), "The second."]);
    machine.json(&["resume", "last"]);
    machine.run(driven_by(&model, json!({}))).exits(3);
    Ended::of(machine.command(&["run", "--task", "task.toml"]).env("DONEGATE_CRASH_AT", "27"));
    let fixture = format!("{FORMATS}/{}.tar.gz", donegate_store::FORMAT);
    assert!(!fs::exists(&fixture).unwrap(), "a released format's fixture never changes");
    Ended::of(machine.program("tar").args(["czf", &fixture, "--numeric-owner", "state"])).exits(0);
}
