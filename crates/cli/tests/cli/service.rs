//! The server takes each task once, keeps to its limits, and loses no run.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, replies_in, then_fix};
use crate::support::server::{ADMIN, Api, Reply};
use crate::support::{Ended, Machine, shop, wait_until};

fn keyed(api: &Api, key: &str, task: &Value) -> Reply {
    Reply::to(api.request("POST", "/v1/runs").header("Idempotency-Key", key).json(task))
}

/// The values of one field in a stream of events.
fn fields<'a>(stream: &'a str, name: &str) -> Vec<&'a str> {
    stream.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
}

/// Fails unless the API's document describes this reply to `operation`, such as `get /v1/runs`.
#[track_caller]
pub(crate) fn as_documented(api: &Api, operation: &str, reply: Reply) -> Value {
    let (document, body) = (api.get("/openapi.json").json(), reply.json());
    let (method, path) = operation.split_once(' ').unwrap();
    let status = if reply.status < 400 { reply.status.to_string() } else { "4XX".into() };
    let content = &document["paths"][path][method]["responses"][status]["content"];
    let schema = content["application/json"]["schema"]["$ref"].as_str().unwrap();
    let schema = json!({"$ref": schema, "components": document["components"]});
    jsonschema::validator_for(&schema).unwrap().validate(&body).unwrap();
    body
}

#[test]
fn a_run_can_be_followed_read_continued_and_forked() {
    let (machine, model) = (Machine::with_shop(&[]), by_history(then_fix([])));
    machine.configure(driven_by(&model, json!({})));
    let server = machine.serve(&[]);
    let api = &server.admin;
    let sent = as_documented(api, "post /v1/runs", api.post("/v1/runs", machine.sent(json!({}))));
    let id = sent["run_id"].as_str().unwrap();
    let path = |rest: &str| format!("/v1/runs/{id}{rest}");
    let stream = api.get(&path("/stream")).is(200).text;
    let events = api.items(&path("/events?limit=7"));
    assert_eq!(json!(events), machine.json(&["trace", id]));
    let seqs = Vec::from_iter((1..=events.len()).map(|seq| seq.to_string()));
    assert_eq!(fields(&stream, "id"), seqs);
    assert_has(fields(&stream, "data").last().unwrap(), r#""status":"verified""#);
    let rest = Reply::to(api.request("GET", &path("/stream")).header("Last-Event-ID", "5")).text;
    assert_eq!(fields(&rest, "id"), seqs[5..]);

    let result =
        as_documented(api, "get /v1/runs/{run}", api.get(&format!("/v1/runs/{}", &id[..5])));
    assert_eq!((&result, &result["submitter"]), (&machine.json(&["show", id]), &json!("admin")));
    assert_eq!(api.get("/v1/runs/last/diff").says("-  due=$((due - $2))").text, machine.patch());
    let evidence = as_documented(api, "get /v1/runs/{run}/evidence", api.get(&path("/evidence")));
    assert_has(evidence["files"]["summary.md"].as_str().unwrap(), "verified");
    let step = api.get(&path("/context/1"));
    let context = as_documented(api, "get /v1/runs/{run}/context/{step}", step);
    assert_eq!(context["request"], model.requests()[0].body);
    api.get(&path("/context/9")).is(422).says("no step 9");
    as_documented(api, "get /v1/runs/{run}/events", api.get(&path("/events")));
    let metrics = api.get("/metrics").says(r#"donegate_runs{status="verified"} 1"#);
    metrics.says(r#"verdicts_total{verdict="pass"} 1"#).says(r#"route="/v1/runs/{run}/stream""#);

    api.post(&path("/continue"), json!({"text": "Check it again."})).is(200);
    assert_eq!(api.reaches(id, "verified")["attempts"], 2);
    assert_has(&model.requests().last().unwrap().conversation(), "Check it again.");
    let fork = api.post(&path("/fork"), json!({"at": 1})).is(201).json();
    assert_eq!(api.reaches(fork["run_id"].as_str().unwrap(), "verified")["forked_from"], id);
    api.post(&path("/cancel"), json!({})).is(409).says("already finished");
    assert_eq!(api.items("/v1/runs?limit=1&status=verified").len(), 2);

    let log = machine.read("server.log");
    let lines = Vec::from_iter(log.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    assert!(lines.iter().any(|line| line["run"] == id && line["by"] == "admin"), "{log}");
    assert!(!log.contains(ADMIN) && !log.contains(shop::GOAL), "{log}");
}

#[test]
fn a_key_makes_one_run_under_concurrency_a_full_queue_and_a_crash() {
    let machine = Machine::with_shop(&[]);
    let server = machine.serve(&["--workers", "1", "--queue", "9"]);
    let (api, endless) = (&server.admin, machine.sent_script("sleep 600"));
    let busy = api.submit(endless.clone());
    wait_until(|| !api.events(&busy, "attempt_start").is_empty());
    let task = machine.sent_script(shop::FIX);
    let replies = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| keyed(api, "k", &task))).map(|it| it.join().unwrap())
    });
    let id = replies[0].json()["run_id"].as_str().unwrap().to_owned();
    assert!(replies.iter().all(|reply| reply.json()["run_id"] == id), "{replies:#?}");
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    keyed(api, "k", &endless).is(409).says("another task");
    let other = server.user("other", &["submit"], json!({}));
    keyed(&other, "k", &machine.sent(json!({}))).is(422).says("no agent");
    let queued = keyed(&other, "k", &endless).is(201).json()["run_id"].as_str().unwrap().to_owned();
    api.post(&format!("/v1/runs/{busy}/continue"), json!({"text": "Hurry."})).is(200);

    drop(server);
    let server = machine.serve(&["--workers", "1", "--queue", "2"]);
    let api = &server.admin;
    wait_until(|| api.get("/metrics").text.contains("donegate_runs_queued 2"));
    let full = keyed(api, "new", &task).is(429).says("queue");
    assert!(full.headers.contains_key("retry-after"));
    assert_eq!(keyed(api, "k", &task).is(200).json()["run_id"], id);
    for run in [queued, busy] {
        let cancelled = api.post(&format!("/v1/runs/{run}/cancel"), json!({})).is(200).json();
        assert_eq!(cancelled["status"], "cancelled");
    }
    api.reaches(&id, "verified");
    assert_eq!(api.items("/v1/runs").len(), 3);

    let busy = api.submit(endless);
    wait_until(|| !api.events(&busy, "attempt_start").is_empty());
    api.post(&format!("/v1/runs/{id}/continue"), json!({"text": "Once more."})).is(200);
    let cancelled = api.post(&format!("/v1/runs/{id}/cancel"), json!({})).is(200).json();
    assert_eq!(cancelled["status"], "cancelled");
}

#[test]
fn a_run_survives_a_drain_with_no_step_lost_and_then_a_kill() {
    let (may_answer, may_finish) =
        (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (answer, finish) = (may_answer.clone(), may_finish.clone());
    let asked = Arc::new(AtomicBool::new(false));
    let was_asked = asked.clone();
    let model = ScriptedModel::answering(move |request| match replies_in(request) {
        0 => {
            asked.store(true, SeqCst);
            wait_until(|| answer.load(SeqCst));
            Turn::sh(&format!("{}; echo once >> marks", shop::FIX))
        }
        _ if finish.load(SeqCst) => Turn::finish(),
        _ => Turn::silence(),
    });
    let machine = Machine::with_shop(&[]);
    machine.configure(driven_by(&model, json!({})));
    let mut server = machine.serve(&[]);
    let id = server.admin.submit(machine.sent(json!({})));
    let stream = server.admin.request("GET", "/v1/runs/last/stream").send().unwrap();
    wait_until(|| was_asked.load(SeqCst));
    server.terminate();
    assert_has(&stream.text().unwrap(), "run_start");
    assert!(server.process.0.try_wait().unwrap().is_none());
    may_answer.store(true, SeqCst);
    assert!(server.process.0.wait().unwrap().success());
    assert_eq!((model.request_count(), machine.events("model_reply").len()), (1, 1));

    let server = machine.serve(&[]);
    wait_until(|| model.request_count() == 2);
    drop(server);
    may_finish.store(true, SeqCst);
    let server = machine.serve(&[]);
    server.admin.reaches(&id, "verified");
    assert_eq!(machine.patch().matches("+once").count(), 1);
    assert_eq!([machine.events("model_abandon").len(), machine.events("run_finish").len()], [1, 1]);
}

#[test]
fn a_run_from_the_command_line_goes_on_after_a_kill_and_after_an_answer() {
    let may_reply = Arc::new(AtomicBool::new(false));
    let (reply, turns) =
        (may_reply.clone(), then_fix([Turn::call("ask_user", json!({"question": "Which?"}))]));
    let model = ScriptedModel::answering(move |request| match reply.load(SeqCst) {
        true => turns[replies_in(request)].clone(),
        false => Turn::silence(),
    });
    let machine = Machine::with_shop(&[]);
    machine.configure(driven_by(&model, json!({})));
    let run = ["run", shop::GOAL, "-C", "repo"];
    let killed = machine.start(&run);
    wait_until(|| model.request_count() == 1);
    drop(killed);
    let id = machine.json(&["list"])[0]["run_id"].as_str().unwrap().to_owned();
    may_reply.store(true, SeqCst);
    let asking = machine.donegate(&[&run[..], &["--json"]].concat()).exits(3).json();

    let server = machine.serve(&[]);
    assert_eq!(server.admin.reaches(&id, "waiting")["submitter"], "(command line)");
    let request = asking["waiting_on"][0]["id"].as_str().unwrap();
    machine.donegate(&["answer", request, "This one."]).exits(0);
    let path = format!("/v1/runs/{}", asking["run_id"].as_str().unwrap());
    wait_until(|| server.admin.get(&path).json()["status"] == "verified");
}

#[test]
fn wrong_requests_get_a_reason_and_every_limit_holds() {
    let machine = Machine::with_shop(&[]);
    machine.donegate(&["serve", "--listen", "127.0.0.1:0"]).exits(2).says("no valid token");
    machine.donegate(&["serve", "--allow-repo", "missing"]).exits(2).says("no folder");
    for command in ["serve", "worker"] {
        let mut misled = machine.command(&[command]);
        misled.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid");
        Ended::of(misled.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")).exits(2).says("http/json");
    }
    let server = machine.serve(&[]);
    let api = &server.admin;
    let taken = server.url.trim_start_matches("http://");
    server.user("keeper", &["view"], json!({}));
    machine.donegate(&["serve", "--listen", taken]).exits(2).says("cannot listen");
    let raw = |body: Vec<u8>| Reply::to(api.request("POST", "/v1/runs").body(body));
    for (reply, status, words) in [
        (raw(b"{".into()), 400, "not valid"),
        (raw(b"[]".into()), 400, "no JSON object"),
        (raw(vec![b' '; (1 << 20) + 1]), 413, "1 MiB"),
        (raw(Vec::new()), 422, "`repo`"),
        (api.post("/v1/runs", machine.sent(json!({"buget": {}}))), 422, "`budget`"),
        (api.post("/v1/runs", machine.sent(json!({"release": "a\0"}))), 422, "one line"),
        (keyed(api, &"k".repeat(256), &json!({})), 422, "Idempotency-Key"),
        (api.get("/v1/runs?limit=201"), 422, "200"),
        (api.get("/v1/runs?cursor=x"), 422, "cursor"),
        (api.get("/v1/runs?state=failed"), 400, "state"),
        (api.get("/v1/runs/%00"), 404, "no run"),
        (api.get("/v2/runs"), 404, "no such path"),
        (api.post("/v1/runs/last", json!({})), 405, "method"),
    ] {
        as_documented(api, "post /v1/runs", reply.is(status).says(words));
    }
    let task = &api.get("/openapi.json").json()["components"]["schemas"]["Task"]["properties"];
    let policy = &task["policy"]["properties"];
    assert!(
        policy["hidden"].is_object() && policy["network"].is_null() && task["actions"].is_null()
    );

    raw(format!("\u{feff}{:#}\r\n", machine.sent_script("sleep 600")).into()).is(201);
    let viewer = server.user("viewer", &["view"], json!({}));
    let open = || viewer.request("GET", "/v1/runs/last/stream").send().unwrap();
    let mut streams = Vec::from_iter((0..64).map(|_| open()));
    assert_eq!((streams[63].status().as_u16(), open().status().as_u16()), (200, 429));
    streams.truncate(1);
    wait_until(|| open().status() == 200);
    machine.donegate(&["token", "revoke", "viewer"]).exits(0);
    let last = BufReader::new(streams.remove(0)).lines().map(Result::unwrap);
    assert_has(&last.filter(|line| !line.is_empty()).last().unwrap(), "was revoked");

    let slow = machine.serve(&["--rate", "1"]);
    let other = slow.user("other", &["view"], json!({}));
    wait_until(|| slow.admin.get("/v1/whoami").headers.contains_key("retry-after"));
    other.get("/v1/whoami").is(200);
}
