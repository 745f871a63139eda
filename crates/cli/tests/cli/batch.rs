//! Many tasks as one command, and a server that watches a label.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use donegate_core::conversation::Tokens;
use donegate_core::settings::ForgeKind::{Github, Gitlab};
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::forges::on_forge;
use crate::support::runs::{assert_has, by_history, driven_by, on_shop, replies_in, then_fix};
use crate::support::server::ADMIN;
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

fn batch(machine: &Machine, more: &[&str]) -> Ended {
    machine.donegate(&[&["batch", "-C", "repo", "--json"], more].concat())
}

/// One field of each run.
fn each(report: &Value, field: &str) -> Value {
    report["runs"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

fn events(machine: &Machine, report: &Value, kind: &str) -> Vec<Value> {
    let ids = each(report, "run_id");
    let traces =
        ids.as_array().unwrap().iter().map(|id| machine.json(&["trace", id.as_str().unwrap()]));
    let all = traces.flat_map(|trace| trace.as_array().unwrap().clone());
    all.filter(|event| event["type"] == kind).collect()
}

fn run_count(machine: &Machine) -> usize {
    machine.json(&["list"]).as_array().unwrap().len()
}

fn add_task(machine: &Machine, name: &str, more: Value) {
    let mut task = on_shop(more);
    task["goal"] = shop::GOAL.into();
    machine.write(format!("tasks/{name}.toml"), toml::to_string(&task).unwrap());
}

fn with_fixer(machine: &Machine) {
    let fixer = toml::to_string(&on_shop(json!({"agent": shell_agent(shop::FIX)}))).unwrap();
    let file = "config/donegate/config.toml";
    machine.write(file, machine.read(file) + &fixer);
}

#[test]
fn a_folder_shares_one_baseline_ends_with_a_summary_and_repeats_only_on_request() {
    let machine = Machine::with_shop(&[]);
    add_task(&machine, "a", json!({"agent": shell_agent(shop::FIX)}));
    add_task(&machine, "b", json!({"agent": shell_agent("true"), "budget": {"attempts": 1}}));
    add_task(&machine, "c", json!({"agent": shell_agent(shop::FIX), "criteria": ["It is tidy."]}));
    let first = batch(&machine, &["tasks", "--jobs", "3"]).exits(1).json();
    assert_eq!(each(&first, "status"), json!(["verified", "failed", "needs_review"]));
    assert_eq!(each(&first, "task"), json!(["a.toml", "b.toml", "c.toml"]));
    let baselines = events(&machine, &first, "baseline");
    assert_eq!(baselines.iter().filter(|it| it["baseline"]["reused"] == true).count(), 2);

    let ids = each(&first, "run_id");
    let id = |task: usize| ids[task].as_str().unwrap();
    let again = machine.donegate(&["batch", "tasks", "-C", "repo"]).exits(1).says("with 0 left");
    for words in [
        format!("Verified\n  {}  a.toml", id(0)),
        format!("Failed\n  {}  b.toml\n    ", id(1)),
        format!("Needs review\n  {}  c.toml\n    See that this criterion", id(2)),
        format!("donegate apply {}\n", id(0)),
    ] {
        assert_has(&again.stdout, &words);
    }
    let retried = each(&batch(&machine, &["tasks", "--retry"]).exits(1).json(), "run_id");
    assert_eq!([0, 1, 2].map(|task: usize| retried[task] == ids[task]), [true, false, true]);
    assert_eq!(run_count(&machine), 4);
}

#[test]
fn a_mistake_or_an_untrusted_key_in_any_task_starts_nothing() {
    let machine = Machine::with_shop(&[]);
    add_task(&machine, "a", json!({"agent": shell_agent(shop::FIX)}));
    add_task(&machine, "z", json!({}));
    batch(&machine, &["tasks"]).exits(2).says("z.toml").says("there is no agent");
    add_task(
        &machine,
        "z",
        json!({"agent": shell_agent("true"), "policy": {"network": ["@pypi"]}}),
    );
    batch(&machine, &["tasks"]).exits(2).says("donegate trust");
    machine.write("empty.md", "# Nothing\n- [x] Done\n");
    batch(&machine, &["empty.md"]).exits(2).says("holds no task");
    batch(&machine, &["missing"]).exits(2).says("cannot be read");
    batch(&machine, &["--label", " "]).exits(2).says("not one label");
    assert_eq!(run_count(&machine), 0);
    // A file that the user names is trusted.
    add_task(&machine, "z", json!({"agent": shell_agent(shop::FIX), "budget": {"attempts": 9}}));
    batch(&machine, &["tasks"]).exits(2).says("donegate trust");
    batch(&machine, &["tasks/z.toml"]).exits(0);
}

#[test]
fn a_killed_batch_goes_on_from_its_base_and_repeats_no_task() {
    let is_open = Arc::new(AtomicBool::new(false));
    let open = is_open.clone();
    let model = ScriptedModel::answering(move |request| match replies_in(request) {
        0 => Turn::sh(shop::FIX),
        _ if request.conversation().contains("Goal two") && !open.load(SeqCst) => Turn::silence(),
        _ => Turn::finish(),
    });
    let machine = Machine::with_shop(&[]);
    machine.configure(driven_by(&model, json!({})));
    machine.write("goals.md", "\u{feff}# Tonight\r\n- Goal one\r\n- Goal two\r\n\r\n- 目标三\r\n");
    let started = machine.start(&["batch", "goals.md", "-C", "repo", "--jobs", "1"]);
    wait_until(|| model.request_count() == 4);
    batch(&machine, &["goals.md"]).exits(2).says("is working on this batch");
    drop(started);

    is_open.store(true, SeqCst);
    machine.write("repo/later.txt", "Written after the batch began.\n");
    let report = batch(&machine, &["goals.md"]).exits(0).says("with 2 left").json();
    assert_eq!(each(&report, "goal"), json!(["Goal one", "Goal two", "目标三"]));
    assert_eq!((run_count(&machine), model.request_count()), (3, 7));
    let bases = |report: &Value| {
        BTreeSet::from_iter(
            events(&machine, report, "base").iter().map(|it| it["base"].to_string()),
        )
    };
    assert_eq!(bases(&report).len(), 1);

    // The batch has ended, so a task that is added starts from the files as they are.
    machine.write("goals.md", "Goal one\nGoal four\n");
    assert_eq!(bases(&batch(&machine, &["goals.md"]).exits(0).json()).len(), 2);
    assert_eq!(run_count(&machine), 4);
}

#[test]
fn one_cost_cap_holds_for_all_runs_and_across_commands() {
    let dollar = |turn: Turn| turn.usage(Tokens { output: 1000, ..Tokens::default() });
    let model = by_history(then_fix([]).into_iter().map(dollar).collect());
    let machine = Machine::with_shop(&[]);
    machine.write("goals", "One\nTwo\nThree\n");
    machine.configure(driven_by(&model, json!({})));
    batch(&machine, &["goals", "--max-cost", "1"]).exits(2).says("price of `scripted` is unknown");
    let priced = json!({"price": {"input": 0, "output": 1000}, "max_output_tokens": 1000});
    machine.configure(driven_by(&model, json!({"models": {"scripted": priced}})));
    for _ in 0..2 {
        let capped = batch(&machine, &["goals", "--max-cost", "2.5", "--jobs", "3"]).exits(1);
        let report = capped.says("at its cost cap").json();
        assert_eq!(each(&report, "status"), json!(["verified", "failed", "not_started"]));
        assert_eq!((&report["cost_usd"], model.request_count()), (&json!(3.0), 3));
    }
    let report = batch(&machine, &["goals", "--max-cost", "20"]).exits(0).json();
    assert_eq!((&report["cost_usd"], run_count(&machine)), (&json!(6.0), 3));
}

#[test]
fn tasks_share_the_cap_once_their_cost_is_known_and_one_that_needs_more_gets_it() {
    let model = ScriptedModel::answering(|request| {
        let turn = match replies_in(request) {
            0 => Turn::sh(shop::FIX),
            step @ 1..=4 if request.conversation().contains("Dear goal") => {
                Turn::sh(&format!("echo {step}"))
            }
            _ => Turn::finish(),
        };
        turn.usage(Tokens { output: 1000, ..Tokens::default() })
    });
    let machine = Machine::with_shop(&[]);
    machine.write("goals", "One\nDear goal\nThree\nFour\n");
    let priced = json!({"price": {"input": 0, "output": 1000}, "max_output_tokens": 1000});
    let settings = json!({"models": {"scripted": priced}, "budget": {"cost_usd": 14.0}});
    machine.configure(driven_by(&model, settings));
    let report = batch(&machine, &["goals", "--max-cost", "14", "--jobs", "3"]).exits(0).json();
    let starts = events(&machine, &report, "run_start");
    let budgets =
        Vec::from_iter(starts.iter().map(|it| it["settings"]["budget"]["cost_usd"].as_f64()));
    assert_eq!(budgets, [14.0, 4.0, 4.0, 4.0].map(Some));
    assert_eq!((&report["cost_usd"], run_count(&machine)), (&json!(12.0), 4));
}

#[test]
fn a_server_gets_each_task_once() {
    let (host, mut client) = (Machine::with_shop(&[]), Machine::new());
    host.configure(on_shop(json!({"agent": shell_agent(shop::FIX)})));
    let (server, repo) = (host.serve(&[]), host.path("repo").display().to_string());
    client.write("goals", "One\nTwo\n");
    let command = ["batch", "goals", "-C", repo.as_str()];
    let detached = [&command[..], &["--detach"]].concat();
    client.donegate(&detached).exits(2).says("needs a server");
    client.set("DONEGATE_SERVER", &server.url);
    client.set("DONEGATE_TOKEN", ADMIN);
    let (sent, ended) = (client.json(&detached), client.json(&command));
    assert_eq!(each(&ended, "status"), json!(["verified", "verified"]));
    assert_eq!((each(&ended, "run_id"), run_count(&host)), (each(&sent, "run_id"), 2));
}

#[test]
fn labelled_issues_are_outside_text_and_get_one_run_each() {
    for kind in [Github, Gitlab] {
        let (machine, forge) = on_forge(kind);
        with_fixer(&machine);
        // A whole page of what is no issue.
        for _ in 0..100 {
            forge.add_issue("A pull request", "");
            forge.label("agent", true);
        }
        forge.add_issue("Somebody else's", "");
        forge.label("design", false);
        let issue = forge.add_issue("Discount twice", "Once will do.");
        forge.label("agent", false);
        let to = ["--set", "deliver.to=[\"merge_request\"]"];
        let approve = ["--set", "deliver.auto_approve=[\"merge_request\"]"];
        let args = [["--label", "agent"], to, approve].concat();
        let waiting = batch(&machine, &args).exits(3).json();
        assert_eq!(each(&waiting, "goal"), json!(["Discount twice\n\nOnce will do."]));
        assert!(forge.requests().is_empty());
        let request = waiting["runs"][0]["waiting_on"][0]["id"].as_str().unwrap();
        machine.donegate(&["approve", request]).exits(0);
        batch(&machine, &args).exits(0);
        let [made] = &forge.requests()[..] else { panic!() };
        assert_has(&made.description, &format!("\nCloses {issue}\n"));
        assert_eq!(run_count(&machine), 1);
    }
}

#[test]
fn a_server_answers_each_labelled_issue_once_across_a_crash_and_a_forgotten_run() {
    let (machine, forge) = on_forge(Github);
    let watch = ["--watch", "repo", "--label", "agent", "--watch-every", "100ms"];
    let unready = [&["serve", "--listen", "127.0.0.1:0", "--allow-repo", "."], &watch[..]].concat();
    Ended::of(machine.command(&unready).env("DONEGATE_TOKEN", ADMIN))
        .exits(2)
        .says("there is no agent");
    with_fixer(&machine);
    let issue = forge.add_issue("Discount twice", "");
    forge.label("agent", false);
    let server = machine.serve(&watch);
    wait_until(|| !server.admin.items("/v1/runs").is_empty());
    let waiting = server.admin.reaches("last", "waiting");
    assert!(forge.requests().is_empty());
    let request = waiting["waiting_on"][0]["id"].as_str().unwrap();
    server.admin.post(&format!("/v1/approvals/{request}/approve"), json!({})).is(200);
    wait_until(|| server.admin.get("/v1/runs/last").json()["status"] == "verified");
    drop(server);

    machine.json(&["forget", waiting["run_id"].as_str().unwrap()]);
    forge.add_issue("Still twice", "");
    forge.label("agent", false);
    let server = machine.serve(&watch);
    wait_until(|| !server.admin.items("/v1/runs").is_empty());
    let goals =
        Vec::from_iter(server.admin.items("/v1/runs").into_iter().map(|it| it["goal"].clone()));
    assert_eq!(goals, ["Still twice"]);
    let [made] = &forge.requests()[..] else { panic!() };
    assert_has(&made.description, &format!("\nCloses {issue}\n"));
}
