//! What a person sees. After a deliberate change, run these with `INSTA_UPDATE=always`.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{Started, assert_has, driven_by, on_shop};
use crate::support::{Machine, commands_in, shell_agent, wait_until};

/// Each command with all that it prints, as a snapshot without what varies.
fn assert_session(name: &str, machine: &Machine, commands: &[&[&str]]) {
    let mut session = String::new();
    for args in commands {
        let ended = machine.donegate(args);
        let (line, exit) = (args.join(" "), ended.exit.unwrap());
        session += &format!("$ donegate {line}\n{}{}[{exit}]\n\n", ended.stderr, ended.stdout);
    }
    let filters = vec![
        (r"\S*/donegate-test-\w+", "TOP"),
        (r"donegate-demo-\w+", "DEMO"),
        (r"\b[0-9a-f]{12}\b", "0123456789ab"),
        (r"(attempts?) · [0-9.ms ]+s", "$1 · TIME"),
        (r"· [0-9,]+ tokens", "· N tokens"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d", "YYYY-MM-DD hh:mm"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true}, {
        insta::assert_snapshot!(name, session);
    });
}

#[test]
fn the_help_of_every_command() {
    let machine = Machine::new();
    let help = machine.donegate(&["--help"]).exits(0).stdout;
    let each = Vec::from_iter(commands_in(&help).into_iter().map(|name| [name, "--help"]));
    let commands = [&["--help"][..]].into_iter().chain(each.iter().map(|args| &args[..]));
    assert_session("help", &machine, &Vec::from_iter(commands));
}

#[test]
fn a_verified_run_from_start_to_apply() {
    let mut machine = Machine::new();
    machine.set("TMPDIR", machine.path("home"));
    let commands: [&[&str]; 5] =
        [&["list"], &["demo"], &["list"], &["diff", "last"], &["apply", "last"]];
    assert_session("verified", &machine, &commands);
}

#[test]
fn a_run_that_is_stopped() {
    let machine = Machine::with_shop(&[]);
    let model = ScriptedModel::playing([Turn::sh("touch 'two\nlines'"), Turn::finish()]);
    machine.task(driven_by(&model, json!({"budget": {"attempts": 1}})));
    let commands: [&[&str]; 4] = [
        &["run", "--task", "task.toml"],
        &["show", "last"],
        &["apply", "last"],
        &["apply", "last", "--unverified"],
    ];
    assert_session("stopped", &machine, &commands);
}

#[test]
fn a_wrong_flag_gets_json_too() {
    let machine = Machine::new();
    let ended = machine.donegate(&["run", "--bogus", "--json"]).exits(2).says("--bogus");
    assert_has(ended.json()["error"].as_str().unwrap(), "--bogus");
    assert_eq!(machine.donegate(&["exec", "--bogus", "--", "--json"]).exits(2).stdout, "");
}

#[test]
fn on_a_terminal_the_clock_runs_between_events_and_ctrl_c_stops_the_run() {
    let mut machine = Machine::with_shop(&[]);
    machine.set("TERM", "xterm");
    machine.set("DONEGATE", env!("CARGO_BIN_EXE_donegate"));
    machine.task(on_shop(json!({"agent": shell_agent("touch begun; echo thinking; sleep 600")})));
    let mut script = machine.program("script");
    script.args(["-qec", r#"exec "$DONEGATE" run --task task.toml"#, "/dev/null"]);
    script.stdin(Stdio::piped()).stdout(File::create(machine.path("screen")).unwrap());
    let mut terminal = Started(script.spawn().unwrap());
    wait_until(|| {
        let screen = fs::read(machine.path("screen")).unwrap();
        let screen = String::from_utf8_lossy(&screen);
        let live = screen.split('\r').filter(|line| line.contains("thinking"));
        let mut times = Vec::from_iter(live.filter_map(|line| line.split(' ').nth(1)));
        times.sort_unstable();
        times.dedup();
        times.len() > 2 && screen.contains("attempt 1 of 3")
    });
    terminal.0.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    assert_eq!(terminal.0.wait().unwrap().code(), Some(1));
    assert_has(&machine.read("screen"), "Cancelled");
    assert_eq!(machine.json(&["show", "last"])["changed_files"], json!(["begun"]));
}
