//! A token decides what its holder sees and does, and what their runs get.

use std::os::unix::fs::symlink;

use donegate_testkit::Turn;
use serde_json::{Value, json};

use crate::service::as_documented;
use crate::support::runs::{
    assert_has, by_history, driven_by, last_request, merged, results_in, then_fix,
};
use crate::support::server::{ADMIN, Api, Reply};
use crate::support::{Ended, Machine, shell_agent, shop};

fn seen_by(api: &Api, query: &str) -> Vec<Value> {
    api.items(&format!("/v1/runs{query}")).iter().map(|run| run["run_id"].clone()).collect()
}

/// An action that writes down the server's token, if it got that.
fn action() -> Value {
    json!({
        "description": "Publish.", "preview": "echo version 2", "verify": "test -e published",
        "commit": "echo \"token=$DONEGATE_TOKEN\" > published",
    })
}

#[test]
fn a_task_narrows_the_operators_settings_and_never_widens_them() {
    let machine = Machine::with_shop(&[("secrets/key", "planted"), ("nested/donegate.toml", "")]);
    machine.write("repo-not/donegate.toml", "");
    symlink(machine.path("repo-not"), machine.path("repo/link")).unwrap();
    machine.configure(json!({
        "agent": shell_agent("true"), "budget": {"attempts": 2}, "policy": {"default_command": "ask"},
    }));
    let server = machine.serve(&["--allow-repo", "repo"]);
    let ci = server.user("ci", &["submit"], json!({}));
    for (widening, words) in [
        (json!({"repo": machine.path("repo-not")}), "may work on"),
        (json!({"repo": machine.path("repo/../repo-not")}), "may work on"),
        (json!({"repo": machine.path("repo/link")}), "may work on"),
        (json!({"repo": machine.path("repo/missing")}), "may work on"),
        (json!({"repo": "repo"}), "may work on"),
        (json!({"repo": machine.path("repo/secrets")}), "not the top"),
        (json!({"repo": machine.path("repo/nested")}), "not the top"),
        (json!({"verify": {"hidden": "secrets"}}), "verify.hidden"),
        (json!({"budget": {"attempts": 3}}), "may only lower"),
        (json!({"policy": {"default_command": "allow"}}), "stricter"),
        (json!({"policy": {"network": ["@pypi"]}}), "policy.network"),
        (json!({"sandbox": {"pass_env": ["HOME"]}}), "sandbox.pass_env"),
        (json!({"approvals": {"notify": "true"}}), "approvals.notify"),
        (json!({"deliver": {"to": ["branch"]}}), "deliver.to"),
        (json!({"actions": {"publish": action()}}), "actions"),
    ] {
        ci.post("/v1/runs", machine.sent(widening)).is(403).says(words);
    }
    let outside = machine.sent(json!({"verify": {"hidden": "link"}}));
    server.admin.post("/v1/runs", outside).is(403).says("inside its repository");
    ci.post("/v1/runs", machine.sent(json!({"submitter": "admin"}))).is(422).says("not a setting");
    assert_eq!(machine.json(&["list"]), json!([]));

    let second_try = shell_agent(&format!("[ $DONEGATE_ATTEMPT = 2 ] && {}", shop::FIX));
    let id = ci.submit(machine.sent(json!({"agent": second_try, "budget": {"attempts": 1}})));
    assert_eq!(ci.reaches(&id, "failed")["stop_reason"], "attempts");
    let resume =
        |attempts| ci.post("/v1/runs/last/resume", json!({"budget": {"attempts": attempts}}));
    resume(3).is(403).says("may only lower");
    machine.configure(json!({"budget": {"attempts": 2}, "policy": {"hidden": ["secrets/**"]}}));
    resume(2).is(403).says("`policy.hidden`");
    ci.post("/v1/runs/last/fork", json!({"at": 0})).is(403).says("`policy.hidden`");
    machine.configure(json!({"budget": {"attempts": 2}, "policy": {"writable": ["src"]}}));
    resume(2).is(403).says("policy.writable");
    machine.configure(json!({"budget": {"attempts": 2}}));
    resume(2).is(200);
    ci.reaches(&id, "verified");
}

#[test]
fn tokens_are_hashed_limited_and_revocable_and_decide_what_is_seen() {
    let machine = Machine::with_shop(&[]);
    machine.write("repo-2/donegate.toml", "");
    let create = ["token", "create", "CI", "--role", "submit", "--repo", "repo"];
    let secret = machine.donegate(&create).exits(0).stdout.trim().to_owned();
    let server = machine.serve(&[]);
    let (admin, ci) = (&server.admin, server.with_token(&secret));
    let viewer = server.user("viewer", &["view"], json!({"repos": [machine.path("repo")]}));
    let task = machine.sent(json!({"agent": shell_agent("true"), "budget": {"attempts": 1}}));
    let mut elsewhere = task.clone();
    elsewhere["repo"] = json!(machine.path("repo-2"));
    ci.post("/v1/runs", elsewhere.clone()).is(403);
    let all_at_once = merged(task.clone(), json!({"repo": machine.path("")}));
    admin.post("/v1/runs", all_at_once).is(403).says("not the top");
    viewer.post("/v1/runs", task.clone()).is(403).says("`submit`");
    let [own, others, far] = [ci.submit(task.clone()), admin.submit(task), admin.submit(elsewhere)];
    assert_eq!(seen_by(&ci, ""), [own.as_str()]);
    assert_eq!(seen_by(&viewer, "?limit=1"), [others.as_str(), &own]);
    assert_eq!(seen_by(&viewer, "?repo=/&submitter=CI"), [own.as_str()]);
    assert_eq!((seen_by(&ci, "?submitter=admin").len(), seen_by(admin, "").len()), (0, 3));
    assert_eq!(ci.get("/v1/runs/last").json()["run_id"], own);
    for rest in ["", "/events", "/stream", "/diff", "/evidence", "/context/1"] {
        ci.get(&format!("/v1/runs/{others}{rest}")).is(404).says("there is no run");
        viewer.get(&format!("/v1/runs/{far}{rest}")).is(404).says("there is no run");
    }
    ci.post(&format!("/v1/runs/{others}/cancel"), json!({})).is(404);
    viewer.post(&format!("/v1/runs/{own}/cancel"), json!({})).is(403);
    let narrower = server.user("ci", &["submit"], json!({"hidden": ["test.sh"]}));
    narrower.get("/v1/runs/last").is(404);
    let narrower = server.user("ci", &["submit"], json!({"read_only": ["test.sh"]}));
    narrower.post("/v1/runs/last/continue", json!({"text": "Edit it."})).is(403).says("limits");
    let local_admin = server.user("local", &["admin"], json!({"repos": [machine.path("repo")]}));
    for path in ["/v1/tokens", "/v1/evals", "/metrics"] {
        [&ci, &viewer, &local_admin].iter().for_each(|api| drop(api.get(path).is(403)));
    }
    let slip = json!({"name": "x", "roles": ["view"], "repo": ["/"]});
    admin.post("/v1/tokens", slip).is(422).says("unknown field");
    admin.post("/v1/tokens", json!({"name": "x", "roles": ["view"], "hidden": ["../a"]})).is(422);

    let stranger = server.with_token("planted-and-unknown");
    for (path, operations) in admin.get("/openapi.json").json()["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let reply = Reply::to(stranger.request(&method.to_uppercase(), path));
            assert_eq!(reply.status, if path == "/healthz" { 200 } else { 401 }, "{method} {path}");
        }
    }
    server
        .user("brief", &["view"], json!({"expires_in": "0s"}))
        .get("/v1/runs")
        .is(401)
        .says("expired");
    Reply::to(admin.request("DELETE", "/v1/tokens/ci")).is(200);
    [&ci, &narrower].iter().for_each(|api| drop(api.get("/v1/runs").is(401).says("revoked")));
    as_documented(admin, "get /v1/tokens", admin.get("/v1/tokens"));
    let mut search = machine.program("grep");
    search.args(["-rlF", "-D", "skip", "-s", "-e", &secret, "-e", ADMIN, "state", "server.log"]);
    assert_eq!(Ended::of(&mut search).stdout, "");
    assert_has(&machine.donegate(&["token", "revoke", "admin"]).exits(0).stdout, "revoked");
    drop(server);
    machine.serve(&[]).admin.get("/v1/runs").is(401);
}

#[test]
fn a_run_gets_its_submitters_files_tools_and_actions_and_someone_else_approves() {
    let look = Turn::sh("cat secrets/key; echo more >> notes.txt");
    let model = by_history(then_fix([look, Turn::call("publish", json!({}))]));
    let machine = Machine::with_shop(&[("secrets/key", "planted-key"), ("notes.txt", "")]);
    let more = json!({
        "actions": {"publish": action()}, "approvals": {"forbid_own": true},
        "policy": {"tools": {"write_file": "allow"}},
    });
    machine.configure(driven_by(&model, more));
    let server = machine.serve(&["--workers", "1"]);
    let author = server.user("author", &["submit", "approve"], json!({}));
    let id = author.submit(machine.sent(json!({})));
    let request =
        author.reaches(&id, "waiting")["waiting_on"][0]["id"].as_str().unwrap().to_owned();
    let offered = last_request(&model);
    assert!(["publish", "write_file"].iter().all(|tool| offered.tools().contains(tool)));
    assert_has(&results_in(&offered)[0], "planted-key");

    // The one worker is free while that run waits.
    let limits = json!({
        "hidden": ["secrets/**"], "read_only": ["notes.txt"], "denied_tools": ["write_*"], "actions": [],
    });
    let guest = server.user("guest", &["submit"], limits);
    let result = guest.reaches(&guest.submit(machine.sent(json!({}))), "verified");
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
    assert_eq!(result["actions"], json!([]));
    let offered = last_request(&model);
    assert!(["publish", "write_file"].iter().all(|tool| !offered.tools().contains(tool)));
    assert!(!offered.conversation().contains("planted-key"));

    let (approve, checker) = (
        format!("/v1/approvals/{request}/approve"),
        server.user("checker", &["approve"], json!({})),
    );
    let inbox = as_documented(&checker, "get /v1/approvals", checker.get("/v1/approvals"));
    assert_has(inbox["items"][0]["preview"].as_str().unwrap(), "version 2");
    assert!(guest.items("/v1/approvals").is_empty());
    guest.post(&approve, json!({})).is(404);
    server.user("viewer", &["view"], json!({})).post(&approve, json!({})).is(403).says("`approve`");
    author.post(&approve, json!({})).is(403).says("forbid_own");
    let mut statuses = std::thread::scope(|scope| {
        let decide = |api: &Api| api.post(&approve, json!({})).status;
        [&checker, &server.admin]
            .map(|api| scope.spawn(move || decide(api)))
            .map(|it| it.join().unwrap())
    });
    author.reaches(&id, "verified");
    let winner = if statuses[0] == 200 { "checker" } else { "admin" };
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409]);
    assert_eq!(author.events(&id, "action_commit")[0]["approver"], winner);
    assert_eq!(machine.read("config/donegate/published"), "token=\n");
}

#[test]
fn a_submitter_answers_and_denies_their_own_requests_and_the_rest_expire() {
    let question = Turn::call("ask_user", json!({"question": "Which currency?"}));
    let model = by_history(then_fix([question, Turn::sh("touch denied")]));
    let (machine, rules) =
        (Machine::with_shop(&[]), json!([{"command": "touch", "decision": "ask"}]));
    machine.configure(driven_by(&model, json!({"policy": {"rules": rules}})));
    let server = machine.serve(&[]);
    let ci = server.user("ci", &["submit"], json!({}));
    let id = ci.submit(machine.sent(json!({})));
    let decide = |number, verb, body| ci.post(&format!("/v1/approvals/{id}-{number}/{verb}"), body);
    ci.reaches(&id, "waiting");
    as_documented(
        &ci,
        "post /v1/approvals/{request}/answer",
        decide(1, "answer", json!({"text": "欧元"})),
    );
    ci.reaches(&id, "waiting");
    decide(2, "approve", json!({})).is(403);
    decide(2, "deny", json!({"reason": "Not on a Friday."})).is(200);
    ci.reaches(&id, "verified");
    let results = results_in(&last_request(&model));
    assert!(results[0].contains("欧元") && results[1].contains("Not on a Friday."), "{results:?}");

    machine.configure(driven_by(&model, json!({"approvals": {"expire_after": "300ms"}})));
    let id = ci.submit(machine.sent(json!({})));
    ci.get("/v1/runs/last/stream").says(r#""status":"verified""#);
    assert_eq!(ci.events(&id, "request_close")[0]["resolution"]["decision"], "expired");
}

#[test]
fn only_an_operator_reads_the_reports_on_hidden_tests() {
    let machine = Machine::with_shop(&[]);
    machine
        .write("hidden/test.sh", format!("{}\necho planted-case\n", machine.read("repo/test.sh")));
    machine.configure(json!({"verify": {"hidden": machine.path("hidden")}}));
    let server = machine.serve(&[]);
    let ci = server.user("ci", &["submit"], json!({}));
    ci.reaches(&ci.submit(machine.sent_script(shop::FIX)), "verified");
    server.admin.get("/v1/runs/last/evidence").says("planted-case");
    for part in ["/evidence", "/events", ""] {
        let reply = ci.get(&format!("/v1/runs/last{part}")).is(200);
        assert!(!reply.text.contains("planted-case"), "{}", reply.text);
    }
}
