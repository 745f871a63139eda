//! The GitHub Action's script, with the variables and files that a runner gives it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use crate::support::runs::assert_has;
use crate::support::{Ended, Machine, shop};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/action/run");

/// How the step ended, and its outputs.
fn step(machine: &Machine, inputs: &[(&str, &str)]) -> (Ended, BTreeMap<String, String>) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_donegate")).parent().unwrap();
    let mut script = machine.program(SCRIPT);
    script.current_dir(machine.path("repo")).env("RUNNER_TEMP", machine.path("home"));
    script.env("PATH", format!("{}:/usr/bin:/bin", binaries.display()));
    script.env("GITHUB_OUTPUT", machine.write("output", ""));
    script.env("GITHUB_STEP_SUMMARY", machine.write("summary", ""));
    script.env("GITHUB_EVENT_PATH", machine.path("event.json"));
    script.env("INPUT_VERIFY", "sh test.sh");
    script.envs(inputs.iter().map(|(name, value)| (format!("INPUT_{name}"), value)));
    let (ended, outputs) = (Ended::of(&mut script), machine.read("output"));
    let outputs = outputs.lines().map(|line| line.split_once('=').unwrap());
    (ended, outputs.map(|(name, value)| (name.into(), value.into())).collect())
}

#[test]
fn it_runs_and_checks_and_keeps_foreign_text_inert() {
    let machine = Machine::with_shop(&[]);
    machine.write("event.json", "{}");
    let goal = "--help $(touch ../hit) `touch ../hit`\n::error::forged\n# <img src=x>";
    let settings = format!("agent.command={}\r\n\r\nbudget.attempts=1\r\n", shop::FIX);
    let (ended, outputs) =
        step(&machine, &[("COMMAND", "run"), ("GOAL", goal), ("SETTINGS", &settings)]);
    let printed = ended.exits(0).stdout;
    assert_eq!(outputs["status"], "verified");
    assert_eq!(machine.json(&["show", &outputs["run-id"]])["goal"], goal);
    assert!(!machine.path("hit").exists());
    let pause = printed.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert!(printed.ends_with(&format!("::{pause}::\n")), "{printed}");
    let summary = machine.read("summary");
    assert!(summary.lines().skip(2).all(|line| line.starts_with("    ")), "{summary}");

    let check = [("COMMAND", "check"), ("BASE", "main")];
    machine.write("repo/test.sh", "true\n");
    let (ended, refused) = step(&machine, &check);
    ended.exits(1);
    assert_eq!((&*refused["status"], refused.get("patch")), ("failed", None));
    machine.git(&["checkout", "."]);
    machine.git(&["apply", &outputs["patch"]]);
    step(&machine, &check).0.exits(0);
    assert_has(&machine.read("summary"), "## Verified\n\n- The test command fails without");

    assert_has(&step(&machine, &check[..1]).0.exits(2).stdout, "set the input base");
    let (ended, outputs) = step(&machine, &[("COMMAND", "check"), ("BASE", "absent")]);
    ended.exits(2);
    assert_eq!(outputs["status"], "error");
}

#[test]
fn a_pull_request_is_judged_against_its_merge_commits_first_parent() {
    let machine = Machine::with_shop(&[]).with_fix();
    let commit = |name: &str| machine.git(&["rev-parse", name]).trim().to_owned();
    let stale = commit("main");
    machine.git(&["checkout", "-qb", "work"]);
    machine.write("repo/AGENTS.md", "Amounts are whole cents.\nRound down.\n");
    machine.git(&["commit", "-qam", "Add a rule"]);
    machine.git(&["checkout", "-q", "main"]);
    machine.write("repo/.gitignore", "dist/\n");
    machine.git(&["commit", "-qam", "Move on"]);
    machine.git(&["merge", "-q", "--no-ff", "-m", "Merge", "work"]);
    let request = json!({"head": {"sha": commit("work")}, "base": {"sha": stale, "ref": "main"}});
    machine.write("event.json", json!({"pull_request": request}).to_string());
    // As actions/checkout leaves it by default.
    std::fs::rename(machine.path("repo"), machine.path("origin")).unwrap();
    let origin = format!("file://{}", machine.path("origin").display());
    Ended::of(machine.program("git").args(["clone", "-q", "--depth=1", &origin, "repo"])).exits(0);

    let (ended, outputs) = step(&machine, &[("COMMAND", "check")]);
    assert_eq!(outputs["status"], "needs_review");
    assert_eq!(machine.json(&["show", &outputs["run-id"]])["changed_files"], json!(["AGENTS.md"]));
    let printed = ended.exits(0).stdout;
    let pause = printed.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    let commands = printed.split_once(&format!("\n::{pause}::\n")).unwrap().1;
    assert_has(commands, "::warning file=AGENTS.md,line=2,title=donegate%3A rule_file::");
    assert_has(&machine.read("summary"), "## Needs review\n\n- Nothing was proved.\n");
    step(&machine, &[("COMMAND", "check"), ("ALLOW_REVIEW", "false")]).0.exits(1);
}
