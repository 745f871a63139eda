//! A fleet in which nothing fails.

use std::process::{Command, Output};

use donegate_core::settings::Api;
use donegate_testkit::{Part, Parts, ScriptedModel, Turn};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, place_of, wait_until};
use crate::publisher::{Publisher, approve, count, request_of};

#[track_caller]
fn ends(command: &mut Command, exit: i32, words: &str) -> Output {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(exit) && said.contains(words),
        "{}: {said}",
        output.status
    );
    output
}

#[test]
fn over_tls_a_waiting_run_holds_no_slot_and_a_draining_worker_loses_no_step() {
    let it = Publisher::on(Parts::start_with_tls(&Part::ALL));
    let worker = || it.cluster.command("stranger", &["worker"]);
    let (key, certificate) = ("DONEGATE_TEMPORAL_KEY", "DONEGATE_TEMPORAL_CERT");
    ends(worker().env("DONEGATE_TEMPORAL_API_KEY", "wrong"), 4, "Unauthenticated");
    ends(worker().env_remove(key).env_remove(certificate), 4, "cannot use Temporal");
    ends(worker().env_remove("DONEGATE_TEMPORAL_CA"), 4, "certificate");
    ends(worker().env("DONEGATE_TEMPORAL_NAMESPACE", "other"), 4, "other");
    ends(
        worker().env_remove("DONEGATE_DATABASE_URL").env_remove("DONEGATE_BLOBS_URL"),
        2,
        "Set DONEGATE_DATABASE_URL",
    );
    ends(worker().env_remove("DONEGATE_TEMPORAL"), 2, "Set DONEGATE_TEMPORAL");

    let (api, mut first) = (it.cluster.serve(), it.cluster.worker("first", 1));
    let waiting = it.submit(&api, "asks");
    let request = request_of(&api, &waiting);
    let drained = it.submit_held(&api, "preview", "drained");
    assert_eq!(first.get("/healthz").0, 200);
    first.signal(Signal::TERM);
    wait_until(|| first.get("/healthz").0 == 503);
    it.release("preview", "drained");
    wait_until(|| first.process.try_wait().unwrap().is_some());
    assert!(first.process.wait().unwrap().success());
    assert_eq!(api.json(&format!("/v1/runs/{drained}"))["status"], "running");

    let _second = it.cluster.worker("second", 1);
    approve(&api, &request);
    for (run, name) in [(&drained, "drained"), (&waiting, "asks")] {
        it.assert_whole(&api, run, name, 1);
        assert_eq!((it.model_calls(name), count(&api, run, "action_commit")), (4, 1));
    }
}

#[test]
fn a_second_signal_cuts_a_step_off_and_a_worker_needs_no_way_to_the_git_address() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let commit =
        "git init -q && git add . && git -c user.name=x -c user.email=x@example.com commit -qm x";
    let mut git = Command::new("sh");
    git.args(["-c", commit]).current_dir(it.cluster.path("repo"));
    ends(git.env_clear().env("PATH", "/usr/bin:/bin"), 0, "");
    let api = it.cluster.serve();
    let address = format!("file://{}", it.cluster.path("repo").display());
    let run = api.post("/v1/runs", json!({"goal": "Goal<stalls>", "repo": address}));
    std::fs::remove_dir_all(it.cluster.path("repo/.git")).unwrap();

    let mut first = it.cluster.worker("first", 1);
    wait_until(|| it.model_calls("stalls") == 2);
    first.signal(Signal::TERM);
    wait_until(|| first.get("/healthz").0 == 503);
    first.signal(Signal::TERM);
    assert!(first.process.wait().unwrap().success());
    let _second = it.cluster.worker("second", 1);
    it.assert_whole(&api, run["run_id"].as_str().unwrap(), "stalls", 1);
}

#[test]
fn a_run_that_cannot_be_driven_says_why_and_a_request_expires_with_no_api_server() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let api = it.cluster.serve();
    it.configure("2m", "[approvals]\nexpire_after = '2s'");
    let (expiring, damaged) = (it.submit(&api, "asks"), it.submit(&api, "damaged"));
    it.configure("2m", "api_key_env = 'ABSENT_KEY'");
    let keyless = it.submit(&api, "keyless");
    wait_until(|| it.cluster.parts.temporal(&["workflow", "count"]).trim() == "Total: 3");
    it.cluster.parts.sql(&format!("UPDATE events SET body = '' WHERE run = '{damaged}'"));
    drop(api);

    let worker = it.cluster.worker("worker", 2);
    wait_until(|| it.cluster.count("verified") + it.cluster.count("error") == 2);
    wait_until(|| worker.metric(r#"drives_total{ending="stuck"}"#) == 1);
    let api = it.cluster.serve();
    let message = api.settled(&keyless)["stop_message"].to_string();
    assert!(message.contains("ABSENT_KEY"), "{message}");
    it.assert_whole(&api, &expiring, "asks", 0);
}

#[test]
fn a_worker_starts_no_run_that_has_lost_its_rights() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    let api = it.cluster.serve();
    let exposed = it.submit(&api, "exposed");
    it.configure("2m", "[policy]\nhidden = ['pay.txt']");
    let revoked = it.submit(&api, "revoked");
    wait_until(|| count(&api, &exposed, "stop") == 1);
    wait_until(|| it.cluster.parts.temporal(&["workflow", "count"]).trim() == "Total: 2");
    drop(api);
    ends(&mut it.cluster.command("desk", &["token", "revoke", "admin"]), 0, "");

    let _worker = it.cluster.worker("worker", 2);
    wait_until(|| it.cluster.count("error") == 2);
    for (run, words) in [(exposed, "`policy.hidden`"), (revoked, "was revoked")] {
        let result = it.cluster.parts.sql(&format!("SELECT result FROM runs WHERE id = '{run}'"));
        assert!(result.contains(words), "{result}");
    }
    assert_eq!(it.model.request_count(), 0);
}

#[test]
fn a_long_history_continues_as_new_and_temporal_holds_only_ids() {
    const QUESTIONS: usize = 12;
    let cluster = Cluster::new(env!("CARGO_BIN_EXE_donegate"), Parts::start(&Part::ALL));
    let model = ScriptedModel::answering(|request| match place_of(request).1 {
        QUESTIONS => Turn::sh("touch fixed"),
        turn @ ..QUESTIONS => Turn::call("ask_user", json!({"question": format!("Is it {turn}?")})),
        _ => Turn::finish(),
    });
    cluster.configure(&model.toml(Api::OpenaiChat));
    let (api, _worker) = (cluster.serve(), cluster.worker("worker", 1));
    let run = api.submit("Goal<curious>");
    for turn in 0..QUESTIONS {
        let answer = format!("/v1/approvals/{}/answer", request_of(&api, &run));
        api.post(&answer, json!({"text": format!("Not {turn}.")}));
    }
    assert_eq!(api.settled(&run)["status"], "verified");
    let workflow = |verb| {
        let id = format!("donegate-{run}");
        cluster.parts.temporal(&["workflow", verb, "--workflow-id", &id, "--output", "json"])
    };
    wait_until(|| workflow("describe").contains("STATUS_COMPLETED"));
    assert!(workflow("show").contains("continuedExecutionRunId"));
    let history = cluster.parts.temporal(&[
        "workflow",
        "show",
        "--detailed",
        "-w",
        &format!("donegate-{run}"),
    ]);
    assert!(history.contains(&format!("input[0]: {run}")), "{history}");
    assert!(!history.contains("curious"), "{history}");
}

#[test]
fn an_eval_fans_out_denies_every_request_and_keeps_its_cost_cap() {
    let it = Publisher::on(Parts::start(&Part::ALL));
    it.configure("2m", "price = { input = 1.0, output = 1.0 }");
    for name in ["one", "two"] {
        it.cluster.write(
            &format!("suite/{name}.toml"),
            &format!("goal = 'Goal<{name}>'\nrepo = '../repo'"),
        );
    }
    let workers = ["first", "second"].map(|name| it.cluster.worker(name, 1));
    let eval = |more: &[&str], exit, words| -> Value {
        let mut eval = it.cluster.command("desk", &["eval", "suite", "--json", "--jobs", "2"]);
        serde_json::from_slice(&ends(eval.args(more), exit, words).stdout).unwrap()
    };
    let names = ["one", "two"];
    names.iter().for_each(|name| it.cluster.write(&format!("world/hold-preview-{name}"), ""));
    let report = std::thread::scope(|scope| {
        let report = scope.spawn(|| eval(&[], 0, "2 runs"));
        names.iter().for_each(|name| it.wait_for(&format!("began-preview-{name}")));
        let busy = workers.each_ref().map(|it| it.metric("busy_slots"));
        names.iter().for_each(|name| it.release("preview", name));
        assert_eq!(busy, [1, 1]);
        report.join().unwrap()
    });
    assert_eq!(report["candidate"]["verified"], 2, "{report:#}");
    let verified = || workers.iter().map(|it| it.metric(r#"drives_total{ending="verified"}"#));
    wait_until(|| verified().sum::<u64>() == 2);
    let denials = "SELECT count(*) FROM events WHERE body LIKE '%request_close%the eval%'";
    assert_eq!(it.cluster.parts.sql(denials), "2");
    assert_eq!(it.published("one") + it.published("two"), 0);

    // This run would wait for its model for ever, so only the cap can end it.
    it.cluster.write("stalling/task.toml", "goal = 'Goal<stalls>'\nrepo = '../repo'");
    let mut capped = it.cluster.command("desk", &["eval", "stalling", "--max-cost", "0.000001"]);
    ends(&mut capped, 1, "");
    assert_eq!((it.cluster.count("cancelled"), it.cluster.count("running")), (1, 0));
}
