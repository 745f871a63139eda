//! What is the user's own on this machine: scripts on `PATH`, and the state folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::runs::{assert_has, on_shop};
use crate::support::{Machine, shell_agent, shop};

fn with_scripts(scripts: &[(&str, &str)]) -> Machine {
    let mut machine = Machine::with_shop(&[]);
    for (name, script) in scripts {
        machine.write_program(&format!("home/bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
    }
    machine.set("PATH", format!("{}:/usr/bin:/bin", machine.path("home/bin").display()));
    machine
}

fn set_mode(machine: &Machine, path: &str, mode: u32) {
    fs::set_permissions(machine.path(path), Permissions::from_mode(mode)).unwrap();
}

fn mode(machine: &Machine, path: &str) -> u32 {
    machine.path(path).metadata().unwrap().permissions().mode() & 0o7777
}

#[test]
fn a_script_comes_in_only_if_a_setting_runs_it() {
    let scripts = [
        ("mend", shop::FIX),
        ("suite", shop::VERIFY),
        ("prepare", "true"),
        ("lint", "true"),
        ("deploy", "echo planted"),
    ];
    let machine = with_scripts(&scripts);
    let deploy = machine.path("home/bin/deploy");
    let settings = json!({
        "agent": shell_agent(&format!("cat {} > seen; mend", deploy.display())),
        "verify": {"command": "suite", "setup": ["prepare"], "checks": {"lint": {"command": "lint"}}},
    });
    machine.run(settings).exits(0);
    assert!(!machine.patch().contains("planted"));
    let exec = |words: &[&str]| machine.donegate(&[&["exec", "-C", "repo"], words].concat());
    assert_has(&exec(&["--", "deploy"]).exits(0).stdout, "planted");
    exec(&["--", "sh", "-c", "deploy"]).exits(127).says("sandbox.read_only");
    let setting = format!("sandbox.read_only={}", json!([deploy]));
    exec(&["--set", &setting, "--", "sh", "-c", "deploy"]).exits(0);
}

#[test]
fn a_script_that_the_tests_miss_is_named_with_its_setting() {
    let machine = with_scripts(&[("helper", "true")]);
    let line = format!("`sandbox.read_only = {}`", json!([machine.path("home/bin/helper")]));
    for (script, code) in [("helper", 4), ("helper || exit 1", 1)] {
        machine.write("repo/test.sh", script);
        machine.run(on_shop(json!({"agent": shell_agent("true")}))).exits(code).says(&line);
    }
}

#[test]
fn a_state_folder_that_exists_is_made_private() {
    let machine = Machine::with_shop(&[]);
    machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
    for command in [&["list"][..], &["exec", "-C", "repo", "--", "true"]] {
        set_mode(&machine, "state", 0o755);
        machine.donegate(command).exits(0);
        assert_eq!(mode(&machine, "state"), 0o700);
    }
}

#[test]
fn a_state_folder_of_everybodys_stays_open_and_its_content_does_not() {
    let machine = Machine::with_shop(&[]);
    machine.write("state/site/index.html", "");
    set_mode(&machine, "state", 0o1777);
    set_mode(&machine, "state/site", 0o755);
    machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
    assert_eq!(mode(&machine, "state"), 0o1777);
    for entry in fs::read_dir(machine.path("state")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_open = mode(&machine, &format!("state/{name}")) & 0o077 != 0;
        assert_eq!(is_open, name == "site", "{name}");
    }
}
