use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::json;

use crate::support::{Ended, Machine, shop};

fn runs_left(machine: &Machine) -> usize {
    fs::read_dir(machine.path("state/workspaces/owners")).unwrap().count()
}

#[test]
fn a_command_has_its_own_streams_and_status_and_changes_nothing() {
    let machine = Machine::with_shop(&[]);
    let input = fs::File::open(machine.write("input", "typed\n")).unwrap();
    let script = format!("cat; {}; sh test.sh && echo passed >&2; exit 7", shop::FIX);
    let mut exec = machine.command(&["exec", "-C", "repo", "--", "sh", "-c", &script]);
    let ended = Ended::of(exec.stdin(input)).exits(7).says("passed\n");
    assert_eq!(ended.says("Changed in the sandbox only: checkout.sh").stdout, "typed\n");
    assert_eq!(machine.git(&["status", "--short"]), "");
    assert_eq!(runs_left(&machine), 0);
}

#[test]
fn settings_apply_and_json_has_the_whole_outcome() {
    let mut machine = Machine::with_shop(&[]);
    machine.set("PASSED", "yes");
    machine.set("KEPT_OUT", "planted");
    machine.write("repo/.env", "planted");
    machine.write("repo/held-back/test", "planted");
    machine.task(json!({
        "verify": { "hidden": "repo/held-back" },
        "sandbox": { "pass_env": ["PASSED"] },
        "policy": { "writable": ["*.sh"] },
    }));
    let script = "echo $PASSED $KEPT_OUT; cat .env held-back/* ../task.toml 2>&-; touch a.sh a.txt";
    let args = ["exec", "--task", "task.toml", "--json", "--", "sh", "-c", script];
    let refusal = "A new file was removed: a.txt is not writable. Change only what matches: *.sh";
    assert_eq!(
        machine.donegate(&args).exits(0).json(),
        json!({
            "success": true, "exit_code": 0, "stdout": "yes\n", "stderr": "",
            "changed_files": ["a.sh"], "reverted": [refusal],
        })
    );
}

#[test]
fn a_wrong_call_says_what_to_do() {
    let machine = Machine::with_shop(&[]);
    machine.donegate(&["exec", "-C", "repo", "--", "no-such"]).exits(127).says("sandbox.read_only");
    machine.donegate(&["exec", "-C", "repo", "--", "ls -l"]).exits(127).says("sh -c");
    machine.donegate(&["exec", "-C", "missing", "--", "true"]).exits(2).says("missing");
    machine.donegate(&["exec", "-C", "repo"]).exits(2).says("CMD");
}

#[test]
fn ctrl_c_ends_the_command_and_clears_up() {
    let machine = Machine::with_shop(&[]);
    let args = ["exec", "-C", "repo", "--", "sh", "-c", "echo started; sleep 600"];
    let mut exec = machine.command(&args).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(exec.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "started");
    kill_process(Pid::from_child(&exec), Signal::INT).unwrap();
    assert_eq!((exec.wait().unwrap().code(), lines.count()), (Some(130), 0));
    assert_eq!(runs_left(&machine), 0);
}

/// Root ignores file modes, so only a run as an ordinary user tests how they are handled.
#[test]
fn files_that_a_command_locked_are_still_seen_and_removed() {
    const NOBODY: u32 = 65534;
    let mut machine = Machine::with_shop(&[]);
    machine.env.retain(|name, _| name == "HOME" || name == "DONEGATE_HOME");
    machine.set("PATH", "/usr/bin:/bin");
    let binary = machine.path("donegate");
    Ended::of(machine.program("cp").arg(env!("CARGO_BIN_EXE_donegate")).arg(&binary)).exits(0);
    let mut exec = machine.program(binary);
    if geteuid().is_root() {
        Ended::of(machine.program("chown").args(["-R", &format!("{NOBODY}:{NOBODY}"), "."]))
            .exits(0);
        exec.uid(NOBODY).gid(NOBODY);
    }
    let script = "mkdir -p a/b build/c; echo x > a/b/file; echo x > a/AGENTS.md
                  chmod 0 a/b/file a/b a build/c build .";
    let ended = Ended::of(exec.args(["exec", "-C", "repo", "--json", "--", "sh", "-c", script]));
    let outcome = ended.exits(0).json();
    assert_eq!(outcome["changed_files"], json!(["a/b/file"]));
    assert_eq!(outcome["reverted"].as_array().unwrap().len(), 1, "{outcome}");
    assert_eq!(runs_left(&machine), 0);
}

#[test]
fn an_editor_that_waits_for_keys_ends_and_one_that_is_given_them_works() {
    let script =
        r"timeout 60 vim a; echo $? > status; printf 'ihi\033:wq\n' | vim b; cat status b >&2";
    let ended = Machine::with_shop(&[])
        .donegate(&["exec", "--json", "-C", "repo", "--", "sh", "-c", script])
        .json();
    assert!(ended["stderr"].as_str().unwrap().ends_with("1\nhi\n"), "{ended}");
}
