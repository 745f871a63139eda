//! `init`, `trust` and `mcp`.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Machine, wait_until};

#[test]
fn init_writes_and_trusts_a_file_and_never_overwrites_one() {
    let machine = Machine::new();
    machine.repo(&[("go.mod", "module shop\n")]);
    let written = machine.donegate(&["init", "-C", "repo", "--no-trial"]).exits(0);
    assert!(written.stdout.contains("Test command: go test ./... (from go.mod)"), "{written:?}");
    let shown = machine.donegate(&["trust", "-C", "repo", "--show", "--json"]).exits(0).json();
    assert_eq!(shown["trusted"], true);

    machine.donegate(&["init", "-C", "repo", "--verify", "true"]).exits(2).says("exists already");
    assert!(machine.read("repo/donegate.toml").contains("command = \"go test ./...\""));
}

#[test]
fn init_keeps_any_command_as_it_was_typed() {
    let (machine, command) = (Machine::new(), "echo \"数据\" 'a\\b'\n[agent]");
    machine.donegate(&["init", "--no-trial", "--verify", command]).exits(0);
    let file: toml::Table = machine.read("donegate.toml").parse().unwrap();
    assert_eq!(file["verify"]["command"].as_str(), Some(command));
}

#[test]
fn a_repositorys_server_starts_only_while_its_file_is_trusted() {
    let machine = Machine::new();
    let file = "[mcp.all]\ncommand = 'touch ~/started; exec mcp-server-everything'\n\
        tools = ['echo', 'get-sum']\nharmless = ['echo']\n";
    machine.repo(&[("donegate.toml", file)]);
    let list = || machine.donegate(&["mcp", "-C", "repo"]);
    let shown = machine.donegate(&["trust", "-C", "repo", "--show"]).exits(0).stdout;
    assert!(shown.contains("not trusted") && shown.contains("line 2: mcp.all.command = \"touch"));
    list().exits(2).says("donegate.toml:1: `mcp` needs your trust").says("donegate trust -C");
    assert!(!machine.path("home/started").exists());

    machine.donegate(&["trust", "-C", "repo"]).exits(0);
    let tools = list().exits(0).stdout;
    assert!(tools.contains("all__echo     harmless") && tools.contains("all__get-sum  risky"));
    assert!(machine.path("home/started").exists());

    machine.donegate(&["trust", "-C", "repo", "--revoke"]).exits(0);
    list().exits(2);
}

#[test]
fn a_server_dies_with_a_harness_that_is_killed() {
    let machine = Machine::new();
    let stubborn = "trap '' TERM; sleep 600 & echo $! >~/next; mv ~/next ~/pid; wait";
    machine.task(json!({"repo": ".", "mcp": {"deaf": {"command": stubborn}}}));
    let mut harness = machine.command(&["mcp", "--task", "task.toml"]);
    let mut harness =
        harness.env("TMPDIR", machine.path("home")).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| machine.path("home/pid").exists());
    let stat = format!("/proc/{}/stat", machine.read("home/pid").trim());
    let is_alive = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z "));
    assert!(is_alive());
    harness.kill().unwrap();
    harness.wait().unwrap();
    wait_until(|| !is_alive());
}
