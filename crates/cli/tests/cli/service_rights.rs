//! A run goes on only with the rights that its submitter and the operator give now.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, then_fix};
use crate::support::server::{Api, Reply};
use crate::support::{Machine, shell_agent, shop, wait_until};

const PAY: (&str, &str) = ("pay.txt", "planted-pay\n");

fn asks_and_reads() -> ScriptedModel {
    let question = Turn::call("ask_user", json!({"question": "Which?"}));
    by_history(then_fix([question, Turn::sh("cat pay.txt")]))
}

#[track_caller]
fn is_stopped(api: &Api, run: &str, words: &str) {
    wait_until(|| api.get(&format!("/v1/runs/{run}")).json()["status"] == "error");
    assert_has(api.reaches(run, "error")["stop_message"].as_str().unwrap(), words);
}

#[test]
fn nobody_has_a_waiting_run_go_on_with_what_the_operator_has_taken_away() {
    let (model, machine) = (asks_and_reads(), Machine::with_shop(&[PAY]));
    machine.configure(driven_by(&model, json!({})));
    let server = machine.serve(&[]);
    let (admin, ci) = (&server.admin, server.user("ci", &["submit"], json!({})));
    let id = ci.submit(machine.sent(json!({})));
    ci.reaches(&id, "waiting");
    let local = machine.donegate(&["run", shop::GOAL, "-C", "repo", "--json"]).exits(3).json();

    let answer = format!("/v1/approvals/{id}-1/answer");
    for (taken, key) in [
        (json!({"budget": {"steps": 9}}), "`budget.steps`"),
        (json!({"models": {"scripted": {"base_url": "http://127.0.0.1:9/v1"}}}), "`models`"),
        (json!({"policy": {"hidden": ["pay.txt"]}}), "`policy.hidden`"),
    ] {
        machine.configure(driven_by(&model, taken));
        for api in [&ci, admin] {
            api.post(&answer, json!({"text": "All."})).is(403).says(key);
            api.post(&format!("/v1/approvals/{id}-1/deny"), json!({})).is(403).says(key);
            api.post(&format!("/v1/runs/{id}/resume"), json!({})).is(403).says(key);
            api.post(&format!("/v1/runs/{id}/continue"), json!({"text": "Go."})).is(403).says(key);
        }
        ci.post(&format!("/v1/runs/{id}/fork"), json!({"at": 0})).is(403).says(key);
    }
    ci.reaches(&id, "waiting");

    // These answers go straight to the store, and not through the server.
    for run in [&id, local["run_id"].as_str().unwrap()] {
        machine.donegate(&["answer", &format!("{run}-1"), "All."]).exits(0);
        is_stopped(admin, run, "`policy.hidden`");
    }
    assert_eq!(model.request_count(), 2);

    machine.configure(driven_by(&model, json!({"policy": {"network": ["@pypi"]}})));
    ci.post(&format!("/v1/runs/{id}/resume"), json!({})).is(200);
    ci.reaches(&id, "verified");
}

#[test]
fn the_runs_of_a_token_end_with_it_unless_its_secret_was_only_rotated() {
    let machine = Machine::with_shop(&[]);
    let server = machine.serve(&["--workers", "1"]);
    let (admin, task) = (&server.admin, machine.sent_script(shop::FIX));
    let [ci, rotating, narrowed] =
        ["ci", "rotating", "narrowed"].map(|name| server.user(name, &["submit"], json!({})));
    let live = ci.submit(machine.sent_script("sleep 600"));
    wait_until(|| !ci.events(&live, "attempt_start").is_empty());
    let [queued, rotated, wider] = [&ci, &rotating, &narrowed].map(|api| api.submit(task.clone()));
    let brief = server.user("brief", &["submit"], json!({"expires_in": "5s"})).submit(task);
    wait_until(|| !admin.events(&brief, "stop").is_empty());

    server.user("rotating", &["submit"], json!({}));
    server.user("narrowed", &["submit"], json!({"read_only": ["notes"]}));
    for api in [&rotating, &narrowed, &ci] {
        let id = api.get("/v1/whoami").json()["token_id"].as_str().unwrap().to_owned();
        Reply::to(admin.request("DELETE", &format!("/v1/tokens/{id}"))).is(200);
    }
    is_stopped(admin, &live, "was revoked");
    is_stopped(admin, &queued, "was revoked");
    is_stopped(admin, &wider, "no token of `narrowed`");
    is_stopped(admin, &brief, "has expired");
    admin.reaches(&rotated, "verified");
    assert!([&queued, &wider, &brief].iter().all(|run| admin.events(run, "base").is_empty()));
    admin.post(&format!("/v1/runs/{queued}/resume"), json!({})).is(403).says("was revoked");
}

#[test]
fn a_restarted_server_goes_by_its_present_settings_and_a_slip_in_them_ends_no_run() {
    let machine = Machine::with_shop(&[PAY]);
    machine.git(&["clone", "-q", ".", "../other"]);
    let server = machine.serve(&["--workers", "1"]);
    let api = &server.admin;
    let live = api.submit(machine.sent_script("sleep 600"));
    wait_until(|| !api.events(&live, "attempt_start").is_empty());
    let careful = json!({"agent": shell_agent(shop::FIX), "policy": {"hidden": ["pay.txt"]}});
    let within = api.submit(machine.sent(careful.clone()));
    let mut elsewhere = machine.sent(careful);
    elsewhere["repo"] = json!(machine.path("other"));
    let elsewhere = api.submit(elsewhere);
    drop(server);

    machine.write("config/donegate/config.toml", "[policy");
    let server = machine.serve(&["--allow-repo", "repo"]);
    wait_until(|| machine.read("server.log").contains("stays queued"));
    machine.configure(json!({"policy": {"hidden": ["pay.txt"]}}));
    is_stopped(&server.admin, &live, "`policy.hidden`");
    is_stopped(&server.admin, &elsewhere, "--allow-repo");
    server.admin.reaches(&within, "verified");
}

#[test]
fn an_eval_ends_with_the_token_that_began_it() {
    let machine = Machine::with_suite(1);
    machine.configure(json!({"agent": shell_agent("sleep 600")}));
    let server = machine.serve(&[]);
    let boss = server.user("boss", &["admin"], json!({}));
    let began = boss.post("/v1/evals", json!({"suite": machine.path("suite")})).is(202).json();
    let path = format!("/v1/evals/{}", began["report"]["eval_id"].as_str().unwrap());
    machine.donegate(&["token", "revoke", "boss"]).exits(0);
    wait_until(|| server.admin.get(&path).json()["report"]["stopped"] == "cancelled");
}

#[test]
fn a_token_that_hides_files_sees_only_the_runs_that_hid_them() {
    let read = Turn::sh("cat pay.txt; cp pay.txt copy.txt");
    let model = by_history(then_fix([read, Turn::call("ask_user", json!({"question": "Pay?"}))]));
    let machine = Machine::with_shop(&[PAY]);
    machine.configure(driven_by(&model, json!({})));
    let server = machine.serve(&[]);
    let admin = &server.admin;
    let careful = admin.submit(machine.sent(json!({"policy": {"hidden": ["pay.txt"]}})));
    let open = admin.submit(machine.sent(json!({})));
    [&careful, &open].iter().for_each(|run| drop(admin.reaches(run, "waiting")));
    admin.get(&format!("/v1/runs/{open}/events")).says("planted-pay");

    // With the submitter's own name, and every role.
    let guest = server.user("admin", &["admin"], json!({"hidden": ["pay.txt"]}));
    let ids = |path| Vec::from_iter(guest.items(path).iter().map(|it| it["run_id"].clone()));
    for path in ["/v1/runs?limit=1", "/v1/approvals"] {
        assert_eq!(ids(path), [careful.as_str()]);
    }
    assert_eq!(guest.get("/v1/runs/last").json()["run_id"], careful);
    let document = admin.get("/openapi.json").json();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let filled = path.replace("{run}", &open).replace("{request}", &format!("{open}-1"));
        let body: Value = match path.rsplit('/').next().unwrap() {
            "continue" | "answer" => json!({"text": "Show it."}),
            "fork" => json!({"at": 1}),
            _ => json!({}),
        };
        for method in operations.as_object().unwrap().keys().filter(|_| filled != *path) {
            let request = guest.request(&method.to_uppercase(), &filled.replace("{step}", "2"));
            Reply::to(request.json(&body)).is(404).says("there is no run");
        }
    }
    ["/v1/evals", "/v1/evals/any"].iter().for_each(|path| drop(guest.get(path).is(403)));
    guest.get("/metrics").is(200);
    for part in ["events", "diff", "files?whole=true", "context/2"] {
        let reply = guest.get(&format!("/v1/runs/{careful}/{part}")).is(200);
        assert!(!reply.text.contains("planted-pay"), "{part}");
    }

    let cookie = |reply: &Reply| {
        reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let form = guest.get("/console/sign-in");
    let csrf = form.text.split_once(r#"name="csrf" value=""#).unwrap().1.split('"').next().unwrap();
    let enter = guest.request("POST", "/console/sign-in").header("cookie", cookie(&form));
    let session = cookie(&Reply::to(enter.form(&[("csrf", csrf), ("token", &guest.token)])));
    let page = |path: &str| Reply::to(guest.request("GET", path).header("cookie", &session));
    for part in ["", "/steps/2", "/diff", "/evidence", "/files/change.patch"] {
        page(&format!("/console/runs/{open}{part}")).is(404);
    }
    for path in ["/console/runs", "/console/approvals"] {
        assert!(!page(path).is(200).says(&careful).text.contains(&open));
    }
}
