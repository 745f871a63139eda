//! Releases and evals over HTTP.

use serde_json::{Value, json};

use crate::rollout::{good, serve};
use crate::service::as_documented;
use crate::support::runs::merged;
use crate::support::server::{Api, Reply};
use crate::support::{Machine, shell_agent, shop, wait_until};

/// The eval that a call began, once it has ended.
fn ended(api: &Api, began: Reply) -> Value {
    let began = began.is(202).json();
    let path = format!("/v1/evals/{}", began["report"]["eval_id"].as_str().unwrap());
    wait_until(|| api.get(&path).json()["running"] == false);
    as_documented(api, "get /v1/evals/{eval}", api.get(&path))
}

#[test]
fn a_release_is_gated_promoted_and_tried_as_a_canary_that_the_server_judges() {
    let machine = Machine::with_suite(1);
    let server = machine.serve(&["--allow-repo", "repo", "--allow-repo", "suite"]);
    let (api, ci) = (&server.admin, server.user("ci", &["submit"], json!({})));
    let new = |more: Value| {
        let usual =
            json!({"agent": shell_agent(shop::FIX), "gate": {"suite": machine.path("suite")}});
        json!({"name": "fixer", "settings": merged(usual, more)})
    };
    let create = |more| {
        let made =
            as_documented(api, "post /v1/releases", api.post("/v1/releases", new(more)).is(201));
        made["id"].as_str().unwrap().to_owned()
    };
    let act = |release: &str, verb| api.post(&format!("/v1/releases/{release}/{verb}"), json!({}));
    ci.post("/v1/releases", new(json!({}))).is(403);
    for widening in [
        json!({"approvals": {"notify": "true"}}),
        json!({"verify": {"hidden": machine.path("home")}}),
        json!({"gate": {"suite": machine.path("home")}}),
    ] {
        api.post("/v1/releases", new(widening)).is(403);
    }
    let (first, second) = (create(json!({})), create(json!({"canary": {"max_runs": 2}})));
    api.get(&format!("/v1/releases/{first}/diff/{second}")).says("canary.max_runs");
    ci.post("/v1/runs", machine.sent(json!({"release": first}))).is(403).says("not in service");
    act(&first, "promote").is(409).says("has not been gated");
    assert_eq!(ended(api, act(&first, "gate"))["gate"]["passed"], true);
    ci.post(&format!("/v1/releases/{first}/promote"), json!({})).is(403);
    let promoted =
        as_documented(api, "post /v1/releases/{release}/promote", act(&first, "promote"));
    assert_eq!(promoted["serving"], json!(first));
    assert_eq!(promoted["decision"]["by"], "admin");
    act("fixer", "rollback").is(409).says("no earlier release");

    assert_eq!(ended(api, act(&second, "gate"))["gate"]["against"], first);
    assert_eq!(act(&second, "canary").is(200).json()["canary"]["release"], second);
    for _ in 0..2 {
        let result = ci.reaches(&ci.submit(machine.sent(json!({"release": "fixer"}))), "verified");
        assert!(result["release"] == first || result["release"] == second, "{result:#}");
    }
    let states =
        || Vec::from_iter(ci.items("/v1/releases?limit=1").iter().map(|it| it["state"].clone()));
    wait_until(|| states() == ["rolled_back", "serving"]);
    let shown = as_documented(api, "get /v1/releases/{release}", ci.get("/v1/releases/fixer"));
    assert_eq!(shown["decisions"].as_array().unwrap().last().unwrap()["by"], "the canary");

    let eval = json!({"suite": machine.path("suite"), "release": "fixer"});
    assert_eq!(
        ended(api, api.post("/v1/evals", eval.clone()))["report"]["candidate"]["verified"],
        1
    );
    assert_eq!(api.items("/v1/evals?limit=2").len(), 3);
    api.post("/v1/evals", merged(eval.clone(), json!({"tags": ["held_out"]})))
        .is(422)
        .says("no task");
    let endless = json!({"release": create(json!({"agent": shell_agent("sleep 600")}))});
    api.post("/v1/evals", merged(eval.clone(), endless)).is(202);
    api.post("/v1/evals", eval.clone()).is(429).says("one eval at a time");
    machine.suite_task("far", json!({"repo": "../home"}));
    api.post("/v1/evals", eval).is(403).says("may work on");
    let mut server = server;
    server.terminate();
    assert!(server.process.0.wait().unwrap().success());
}

#[test]
fn only_an_admin_goes_on_with_a_run_of_a_release_that_was_rolled_back() {
    let machine = Machine::with_suite(1);
    for label in ["old", "new"] {
        serve(&machine, &good(&machine, label, json!({})));
    }
    let server = machine.serve(&[]);
    let (admin, ci) = (&server.admin, server.user("ci", &["submit"], json!({})));
    let id = ci.submit(machine.sent(json!({"release": "fixer"})));
    ci.reaches(&id, "verified");
    let go_on = |api: &Api| api.post(&format!("/v1/runs/{id}/continue"), json!({"text": "More."}));
    go_on(&ci).is(200);
    wait_until(|| ci.events(&id, "run_finish").len() == 2);

    admin.post("/v1/releases/fixer/rollback", json!({})).is(200);
    go_on(&ci).is(403).says("rolled back");
    go_on(admin).is(200);
}
