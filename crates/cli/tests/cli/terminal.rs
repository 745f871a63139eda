//! The day's commands at a terminal: the overview, lists, defaults, watching and steering.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, on_shop, replies_in};
use crate::support::server::ADMIN;
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

fn id_of(result: &Value) -> String {
    result["run_id"].as_str().unwrap().into()
}

fn ids(runs: &Value) -> Vec<String> {
    runs.as_array().unwrap().iter().map(id_of).collect()
}

#[test]
fn a_bare_donegate_and_the_list_say_what_is_open_in_a_repository() {
    let machine = Machine::with_shop(&[]);
    let bare = || Ended::of(machine.command(&[]).current_dir(machine.path("repo"))).exits(0).stdout;
    assert_has(&bare(), "donegate --help");
    machine.git(&["clone", "-q", ".", "../other"]);
    let (other, ready) = (machine.fix("other"), machine.fix("repo"));
    let unsure = on_shop(json!({"agent": shell_agent(shop::FIX), "criteria": ["It is tidy."]}));
    let review = id_of(&machine.run(unsure).exits(1).json());
    let shown = bare();
    assert_has(&shown, &format!("Needs review\n  {review}  "));
    assert_has(&shown, &format!("Ready to apply\n  {ready}  "));
    assert_has(&shown, &format!("donegate apply {ready}\n"));
    assert!(!shown.contains(&other), "{shown}");
    assert_eq!(ids(&machine.json(&[])["ready_to_apply"]), [ready.as_str(), other.as_str()]);

    machine.donegate(&["apply", &ready]).exits(0);
    assert!(!bare().contains(&ready));
    let (other, ready, review) = (other.as_str(), ready.as_str(), review.as_str());
    for (filter, wanted) in [
        ("-C repo", vec![review, ready]),
        ("--status needs-review", vec![review]),
        ("--status verified,failed --unapplied", vec![other]),
        ("--applied", vec![ready]),
        ("--since 1d -n 2", vec![review, ready]),
        ("--since 2999-01-31", vec![]),
        ("--before 1d", vec![]),
    ] {
        let args = Vec::from_iter(["list"].into_iter().chain(filter.split(' ')));
        assert_eq!(ids(&machine.json(&args)), wanted, "{filter}");
    }
    let mut by_name = machine.command(&["list", "--repo", "other", "--json"]);
    assert_eq!(ids(&Ended::of(by_name.current_dir(machine.path("repo"))).json()), [other]);
    assert_has(&machine.donegate(&["list"]).stdout, &format!("{ready}  verified      yes"));
    machine.donegate(&["list", "--since", "lately"]).exits(2).says("give an age");
    machine.donegate(&["list", "--status", "good"]).exits(2).says("needs_review");
}

#[test]
fn commands_that_read_take_the_last_run_and_a_diff_has_its_sizes() {
    let machine = Machine::with_shop(&[]);
    let more =
        r"printf '++ a\n-- b\n' > '笔 记'; printf '\0' > data; rm AGENTS.md; ln -s data AGENTS.md";
    let agent = shell_agent(&format!("{}; {more}", shop::FIX));
    let settings = json!({"agent": agent, "policy": {"read_only": []}, "budget": {"attempts": 1}});
    let id = id_of(&machine.run(on_shop(settings)).json());
    for command in [&["show"][..], &["diff"], &["checkout", "out"], &["export", "evidence"]] {
        assert_eq!(id_of(&machine.json(command)), id, "{command:?}");
    }
    assert_eq!(machine.json(&["trace"]), machine.json(&["trace", &id]));
    machine.donegate(&["context", "1"]).exits(2).says("no step 1");
    machine.donegate(&["cancel"]).exits(2).says("<RUN>");
    let stat = [
        " AGENTS.md   | 2 +-",
        " checkout.sh | 1 -",
        " data        | binary",
        " 笔 记       | 2 ++",
        " 4 files changed, 3 insertions(+), 2 deletions(-)",
    ];
    assert_eq!(Vec::from_iter(machine.donegate(&["diff", "--stat"]).exits(0).stdout.lines()), stat);
}

#[test]
fn watch_shows_an_outside_agents_output_here_and_from_a_server_and_leaves_the_run_going() {
    let (host, mut client) = (Machine::with_shop(&[]), Machine::new());
    let server = host.serve(&[]);
    let id = server.admin.submit(host.sent_script("seq -f 'line %g.' 9; sleep 600"));
    client.set("DONEGATE_SERVER", &server.url);
    client.set("DONEGATE_TOKEN", ADMIN);
    for machine in [&host, &client] {
        let terminal = machine.at_terminal(&["watch"]);
        assert_has(&terminal.shows("│ line 9."), "│ line 1.");
        terminal.press("\u{3}");
        terminal.shows("goes on");
        assert_eq!(terminal.exit(), Some(0));
    }
    assert_eq!(ids(&host.json(&[])["running"]), [id.as_str()]);

    let terminal = client.at_terminal(&["watch"]);
    terminal.shows("To steer the agent");
    terminal.press("Mind the cents.\n");
    terminal.shows("Sent.");
    assert_eq!(server.admin.events(&id, "message")[0]["text"], "Mind the cents.");
    host.json(&["cancel", &id]);
    assert_eq!(terminal.exit(), Some(1));
    host.donegate(&["watch"]).exits(1).says("Attempt 1 of 3");
    wait_until(|| !host.path("state/output").join(&id).exists());
}

#[test]
fn text_that_is_typed_at_a_live_run_reaches_its_agent() {
    let was_told = Arc::new(AtomicBool::new(false));
    let told = was_told.clone();
    let model = ScriptedModel::answering(move |request| {
        if request.conversation().contains("Stop counting.") {
            told.store(true, SeqCst);
            return Turn::sh(shop::FIX).and_call("finish", json!({}));
        }
        Turn::sh(&format!("sleep 0.2; echo {}", replies_in(request)))
    });
    let machine = Machine::with_shop(&[]);
    machine.task(driven_by(&model, json!({})));
    let terminal = machine.at_terminal(&["run", "--task", "task.toml"]);
    terminal.shows("To steer the agent");
    terminal.press("\n");
    terminal.shows("Type your message");
    terminal.press("Stop counting.\n");
    assert_eq!((terminal.exit(), was_told.load(SeqCst)), (Some(0), true));
    assert_eq!(machine.events("message").len(), 1);
}

#[test]
fn a_batch_has_a_live_table_and_ctrl_c_leaves_it_to_be_resumed() {
    let machine = Machine::with_shop(&[]);
    machine.configure(on_shop(json!({"agent": shell_agent("echo pondering; sleep 600")})));
    machine.write("goals", "One\nTwo\n");
    let terminal = machine.at_terminal(&["batch", "goals", "-C", "repo", "--jobs", "1"]);
    terminal.shows("0 of 2 ended · 1 under way");
    terminal.shows("attempt 1 of 3");
    terminal.press("\u{3}");
    assert_has(&terminal.shows("repeat the same command"), "not started   Two");
    assert_eq!(terminal.exit(), Some(1));
    assert_eq!(ids(&machine.json(&[])["interrupted"]).len(), 1);
}
