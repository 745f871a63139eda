//! The microVM level, with the real QEMU under emulation.

use donegate_testkit::{guest_kernel, installed};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, on_shop};
use crate::support::server::ADMIN;
use crate::support::site::Site;
use crate::support::{Ended, Machine, shell_agent, shop};

fn emulated() -> Value {
    json!({
        "isolation": "microvm", "emulate": true, "kernel": guest_kernel(),
        "processors": 1, "memory": "512 MiB",
    })
}

const TESTS: &str = r#"from semver import Version


class Tagged(Version):
    pass


def test_replace_changes_a_part() -> None:
    assert str(Version(1, 2, 3).replace(minor=4)) == "1.4.3"


def test_replace_keeps_the_subclass() -> None:
    assert isinstance(Tagged(1, 2, 3).replace(minor=4), Tagged)
"#;

/// In semver 3.0.1 `replace` loses the subclass. The agent brings the source of 3.0.2.
#[test]
fn a_real_bug_is_verified_in_a_microvm() {
    let machine = Machine::new();
    for file in std::fs::read_dir(installed("semver-3.0.1/semver")).unwrap().flatten() {
        let name = format!("repo/semver/{}", file.file_name().display());
        machine.write(name, std::fs::read(file.path()).unwrap());
    }
    machine.repo(&[("tests/test_replace.py", TESTS), (".gitignore", "__pycache__\n.*_cache\n")]);
    let (fixed, mut sandbox) = (installed("semver-3.0.2/semver"), emulated());
    sandbox["read_only"] = json!([fixed]);
    let host = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let elsewhere = format!("! grep -q {} /proc/sys/kernel/random/boot_id", host.trim());
    let script = format!("{elsewhere} && cp '{}/version.py' semver/", fixed.display());
    let result = machine.run(json!({
        "goal": "Version.replace() returns a plain Version when called on a subclass.",
        "verify": {"command": "python3 -m pytest -q"},
        "agent": shell_agent(&script), "sandbox": sandbox, "budget": {"attempts": 1},
    }));
    let result = result.exits(0).json();
    assert_eq!(result["status"], "verified");
    assert_eq!(result["isolation"]["level"], "microvm");
    assert_has(&machine.patch(), "type(self)(**version)");
}

#[test]
fn doctor_proves_a_microvm_and_only_listed_hosts_are_reached_from_it() {
    let machine = Machine::with_shop(&[]);
    let (listed, unlisted) = (Site::serving(machine.path("a")), Site::serving(machine.path("b")));
    machine.task(json!({"sandbox": emulated(), "policy": {"network": [listed.address()]}}));
    let report = machine.json(&["doctor", "--task", "task.toml"]);
    assert_eq!(report["isolation"]["level"], "microvm");
    assert!(report["checks"].as_array().unwrap().iter().any(|it| it["name"] == "kernel"));

    let get = |site: &Site| format!("busybox wget -qO- http://{}/x", site.address());
    let script = format!("{}; {}", get(&listed), get(&unlisted));
    let ended = machine.donegate(&["exec", "--task", "task.toml", "--", "sh", "-c", &script]);
    assert_has(&ended.exits(1).stdout, "hello");
    assert_eq!((listed.heads().len(), unlisted.heads().len()), (1, 0));
}

#[test]
fn a_required_microvm_that_lacks_a_part_stops_the_command() {
    let machine = Machine::with_shop(&[]);
    machine.configure(json!({"sandbox": {"require": [{"level": "microvm"}], "kernel": "/absent"}}));
    machine.task(json!({"sandbox": {"isolation": "native"}}));
    let ended = machine.donegate(&["exec", "--task", "task.toml", "--", "echo", "ran"]);
    assert_eq!(ended.exits(4).says("sandbox.kernel").stdout, "");
    let report = machine.donegate(&["doctor", "--task", "task.toml"]).exits(4).stdout;
    assert_has(&report, "Install a kernel package");
    let from_the_top = Ended::of(machine.command(&["doctor"]).current_dir("/"));
    assert_has(&from_the_top.exits(4).stdout, "Install a kernel package");
}

#[test]
fn an_older_run_does_not_go_on_below_the_level_that_is_required_now() {
    let machine = Machine::with_shop(&[]);
    let id = machine.fix("repo");
    let id = id.as_str();
    machine.write("repo/test.sh", machine.read("repo/test.sh") + "# mine\n");
    machine.configure(json!({"sandbox": {"require": [{"level": "microvm"}]}}));
    for args in [
        &["apply", id][..],
        &["rebase", id],
        &["recheck", id, "--set", "verify.timeout=9m"],
        &["fork", id, "--at", "0"],
        &["continue", id, "Once more."],
    ] {
        machine.donegate(args).exits(2).says("`sandbox.require`");
    }
}

#[test]
fn a_servers_run_is_outside_text_to_the_machine_that_judges_it_again() {
    let (host, mut client) = (Machine::with_shop(&[]), Machine::with_shop(&[]));
    host.configure(on_shop(json!({"agent": shell_agent(shop::FIX)})));
    let server = host.serve(&[]);
    client.set("DONEGATE_SERVER", &server.url);
    client.set("DONEGATE_TOKEN", ADMIN);
    client.task(host.sent(json!({})));
    client.json(&["run", "--task", "task.toml"]);
    client.write("repo/test.sh", client.read("repo/test.sh") + "# mine\n");
    let require = json!([{"level": "microvm", "outside_text": true}]);
    client.configure(on_shop(json!({"sandbox": {"require": require, "kernel": "/absent"}})));
    client.donegate(&["apply", "last", "-C", "repo"]).exits(4).says("sandbox.kernel");
}

#[test]
fn the_runs_of_a_token_get_its_least_level() {
    let machine = Machine::with_shop(&[]);
    machine.configure(json!({
        "agent": shell_agent("true"), "sandbox": {"kernel": "/absent"},
    }));
    let server = machine.serve(&[]);
    let stranger = server.user("stranger", &["submit"], json!({"least_level": "microvm"}));
    let id = stranger.submit(machine.sent(json!({"sandbox": {"isolation": "native"}})));
    let run = stranger.get(&format!("/v1/runs/{id}")).is(200).json();
    assert_eq!(run["isolation"]["level"], "microvm");
}
