//! Input past each limit is refused, by a process that has too little memory and time to take it in.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::support::runs::{assert_has, on_shop};
use crate::support::{Ended, Machine, shell_agent, shop};

/// 1 GiB of heap and stacks, and 20 seconds of processor time.
const CAPS: [&str; 2] = ["--data=1073741824", "--cpu=20"];

fn capped(machine: &Machine, args: &[&str]) -> Ended {
    let mut command = machine.program("prlimit");
    // Each thread's stack counts, and there would be one for each core.
    command.env("TOKIO_WORKER_THREADS", "2");
    Ended::of(command.args(CAPS).arg(env!("CARGO_BIN_EXE_donegate")).args(args))
}

fn run(machine: &Machine, settings: Value) -> Ended {
    machine.task(on_shop(settings));
    capped(machine, &["run", "--task", "task.toml", "--json"])
}

fn check(machine: &Machine, subject: [&str; 2]) -> Ended {
    capped(machine, &[&["check", "-C", "repo", "--verify", shop::VERIFY], &subject[..]].concat())
}

fn sparse_file(machine: &Machine, path: &str, size: u64) {
    File::create(machine.write(path, "")).unwrap().set_len(size).unwrap();
}

#[test]
fn the_caps_leave_room_for_a_run() {
    let machine = Machine::with_shop(&[]);
    let result = run(&machine, json!({"agent": shell_agent(shop::FIX)})).exits(0).json();
    assert_eq!(result["status"], "verified");
}

#[test]
fn settings_that_are_endless_deep_or_wide_are_refused() {
    let machine = Machine::with_shop(&[]);
    let task = |file| capped(&machine, &["run", "-C", "repo", "--task", file]).exits(2);
    task("/dev/zero").says("limit of 1 MiB");
    let level = format!("{{{}a = ", "a.".repeat(70));
    for (content, words) in [
        (format!("goal = '{}'", "a".repeat(500_000)), "limit is 64 KiB"),
        (format!("goal = {}", "[".repeat(500_000)), "limit of 64 levels"),
        (format!("a = {}1{}", level.repeat(70), "}".repeat(70)), "limit of 64 levels"),
        (format!("criteria = [{}]", "'',".repeat(20_000)), "limit of 20000 values"),
        (format!("{} = [{}]", "a".repeat(500_000), "1,".repeat(10_000)), "limit of 1024 bytes"),
    ] {
        machine.write("task.toml", content);
        task("task.toml").says(words);
    }
    capped(&machine, &["run", "-C", "repo", &"a".repeat(100_000)]).exits(2).says("64 KiB");
}

#[test]
fn a_huge_settings_file_is_refused_in_the_working_tree_and_in_a_commit() {
    let machine = Machine::with_shop(&[("donegate.toml", &"#".repeat(2 << 20))]);
    sparse_file(&machine, "repo/donegate.toml", 1 << 40);
    run(&machine, json!({})).exits(2).says("donegate.toml: is over the limit of 1 MiB");
    check(&machine, ["--base", "main"]).exits(4).says("over the limit of 1048576 bytes");
}

#[test]
fn a_patch_that_is_endless_deep_or_of_too_many_files_is_refused() {
    let machine = Machine::with_shop(&[]);
    check(&machine, ["--patch", "/dev/zero"]).exits(2).says("256");
    let adding = |path: String| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{path}\n");
    machine.write("deep.patch", adding("a/".repeat(200) + "a"));
    check(&machine, ["--patch", "deep.patch"]).exits(4).says("more than 200 deep");
    machine.write("many.patch", String::from_iter((0..=50_000).map(|it| adding(it.to_string()))));
    check(&machine, ["--patch", "many.patch"]).exits(4).says("more than 50000 files");
}

#[test]
fn a_huge_change_is_refused_unread() {
    let machine = Machine::with_shop(&[]);
    sparse_file(&machine, "repo/dump", 200 << 30);
    check(&machine, ["--base", "main"]).exits(4).says("256.0 MiB; the largest is dump");
}

#[test]
fn a_huge_or_deep_repository_is_refused_uncopied_until_that_part_is_hidden() {
    let machine = Machine::with_shop(&[]);
    let agent = shell_agent(shop::FIX);
    let refusal = || {
        let result = run(&machine, json!({"agent": agent})).exits(4).json();
        result["stop_message"].as_str().unwrap().to_owned()
    };
    sparse_file(&machine, "repo/node_modules/dump", 1 << 40);
    assert_has(&refusal(), "256.0 GiB at node_modules/dump");
    run(&machine, json!({"agent": agent, "policy": {"hidden": ["node_modules/**"]}})).exits(0);

    fs::remove_file(machine.path("repo/node_modules/dump")).unwrap();
    machine.write(format!("repo/{}a", "a/".repeat(201)), "");
    assert_has(&refusal(), "more than 200 deep");
}

#[test]
fn a_huge_report_is_no_pass() {
    let machine = Machine::with_shop(&[]);
    let command = "sh test.sh && mkdir -p build && truncate -s 2G build/report.xml";
    let settings = json!({
        "agent": shell_agent(shop::FIX),
        "verify": {"command": command, "reports": ["build/report.xml"]},
        "budget": {"attempts": 1},
    });
    let result = run(&machine, settings).exits(1).json();
    assert_has(&result["final_verification"].to_string(), "limit of 64.0 MiB");
}

/// Answers with one event that never ends.
fn babble(mut stream: TcpStream) -> io::Result<()> {
    stream.read_exact(&mut [0])?;
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: ")?;
    let words = vec![b'a'; 1 << 20];
    loop {
        stream.write_all(&words)?;
    }
}

#[test]
fn an_endless_reply_ends_the_run() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|it| drop(babble(it))));
    let model = json!({"base_url": base_url, "context_window": 1_000_000});
    let settings = json!({"agent": {"model": "m"}, "models": {"m": model}});
    let result = run(&Machine::with_shop(&[]), settings).exits(4).json();
    assert_has(result["stop_message"].as_str().unwrap(), "a reply of more than 64 MiB");
}
