//! Merge requests and issues, on both forges.

use std::time::SystemTime;

use donegate_core::settings::ForgeKind::{self, Github, Gitlab};
use donegate_testkit::{Forge, ForgeFault, MergeRequest, ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::requests::outcomes;
use crate::support::runs::{assert_has, driven_by, merged, on_shop};
use crate::support::{Machine, shell_agent, shop, wait_until};

const RUN: [&str; 4] = ["run", "--task", "task.toml", "--json"];

/// The shop, with a remote that names the forge and leads to `origin.git`.
pub(crate) fn on_forge(kind: ForgeKind) -> (Machine, Forge) {
    let mut machine = Machine::with_origin(&[]);
    let forge = Forge::start(kind, &machine.path("origin.git"));
    let remote = format!("git@forge.invalid:{}.git", Forge::PROJECT);
    machine.git(&["remote", "set-url", "origin", &remote]);
    machine.git(&[
        "config",
        &format!("url.{}.insteadOf", machine.path("origin.git").display()),
        &remote,
    ]);
    let forges = json!({"forges": {"forge.invalid": {"kind": kind, "url": forge.url(), "token_env": "SHOP_FORGE"}}});
    machine.write("config/donegate/config.toml", toml::to_string(&forges).unwrap());
    machine.set("SHOP_FORGE", Forge::TOKEN);
    machine.task(proposing());
    (machine, forge)
}

fn proposing() -> Value {
    let deliver =
        json!({"to": ["merge_request"], "auto_approve": ["merge_request"], "branch": "fix"});
    let agent = shell_agent(&format!("{}; echo $DONEGATE_ATTEMPT > turn", shop::FIX));
    on_shop(json!({"agent": agent, "deliver": deliver}))
}

fn posts(forge: &Forge) -> usize {
    forge.methods().iter().filter(|method| *method == "POST").count()
}

#[test]
fn a_merge_request_holds_the_evidence_and_the_review_as_text() {
    for kind in [Github, Gitlab] {
        let (machine, forge) = on_forge(kind);
        let opinion = json!({"summary": "Fine.\n```\n/merge\n@all it fixes #3", "findings": []});
        let model = ScriptedModel::playing([
            Turn::sh(&format!("env; {}", shop::FIX)),
            Turn::finish(),
            Turn::call("review", opinion),
        ]);
        let goal = format!("{}\n{}", shop::GOAL, "Details. ".repeat(7000));
        let settings = json!({"goal": goal, "deliver": {"to": ["merge_request"], "draft": true}});
        let request = machine.run(driven_by(&model, settings)).waits_for("action");
        assert_eq!((machine.origin(&["branch"]), posts(&forge)), ("* main\n".into(), 0));
        let result = machine.decide("approve", &request).exits(0).json();
        assert_has(result["actions"][0]["detail"].as_str().unwrap(), forge.url());
        let [made] = &forge.requests()[..] else { panic!() };
        assert_eq!((made.target.as_str(), made.draft), ("main", true));
        assert_has(&made.description, "## Verified");
        assert_has(&made.description, machine.origin(&["rev-parse", &made.source]).trim());
        assert_has(
            &made.description,
            "````text\nscripted: Fine.\n```\n /merge\n@all it fixes (ref) #3\n````\n",
        );
        made.description.lines().for_each(|line| assert_has(&request.preview, line));
        assert!(!machine.json(&["trace", "last"]).to_string().contains(Forge::TOKEN));
    }
}

#[test]
fn a_run_that_needs_review_becomes_a_draft_that_opens_with_its_items_and_only_when_asked() {
    for kind in [Github, Gitlab] {
        let (machine, forge) = on_forge(kind);
        let agent = shell_agent(&format!("{}; echo 'Fixes #3 for @all [skip ci]'", shop::FIX));
        machine
            .run(merged(proposing(), json!({"agent": agent, "criteria": ["It is tidy."]})))
            .exits(1);
        assert_eq!(posts(&forge), 0);
        assert_eq!(machine.json(&["deliver", "last"])["status"], "needs_review");
        let [made] = &forge.requests()[..] else { panic!() };
        assert_eq!(
            (made.draft, made.description.lines().nth(1)),
            (true, Some("## 1 item to review"))
        );
        assert_has(&made.description, "unverified\n\n```text\nFixes (ref) #3");
        assert_has(&machine.origin(&["log", "-1", "fix"]), "> Fixes (ref) #3 for @ all (skip ci)");
    }
}

#[test]
fn unreviewed_work_does_not_join_a_request_that_is_no_draft() {
    let (machine, _forge) = on_forge(Github);
    let check = json!({"lint": {"command": "! grep -v noqa checkout.sh | grep -q AGAIN"}});
    let script =
        format!("grep -q AGAIN checkout.sh || echo ': # noqa' >> checkout.sh; {}", shop::FIX);
    let more = json!({"agent": shell_agent(&script), "verify": {"checks": check}});
    machine.run(merged(proposing(), more)).exits(0);
    let pushed = machine.origin(&["rev-parse", "fix"]);
    machine.donegate(&["continue", "last", "Once more."]).exits(1);
    let delivery = machine.donegate(&["deliver", "last", "--to", "merge_request", "--json"]);
    assert_has(&delivery.waits_for("action_trouble").preview, "is no draft");
    assert_eq!(machine.origin(&["rev-parse", "fix"]), pushed);
}

#[test]
fn a_follow_up_updates_its_own_request_and_no_other() {
    for kind in [Github, Gitlab] {
        let (machine, forge) = on_forge(kind);
        machine.git(&["switch", "-qc", "release"]);
        machine.git(&["push", "-q", "origin", "release"]);
        machine.donegate(&RUN).exits(0);
        let copy = MergeRequest { from_fork: true, ..forge.requests()[0].clone() };
        forge.add_request(copy.clone());
        assert_eq!(outcomes(&machine.json(&["continue", "last", "Once more."])), ["done", "done"]);
        let [own, strangers] = &forge.requests()[..] else { panic!() };
        assert_eq!(
            (machine.origin(&["show", "fix:turn"]).as_str(), own.target.as_str()),
            ("2\n", "release")
        );
        assert_has(&own.description, machine.origin(&["rev-parse", "fix"]).trim());
        assert_eq!(strangers.description, copy.description);
    }
}

#[test]
fn a_request_is_made_once_through_lost_answers_failures_and_rate_limits() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
    let spent = vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", now())];
    for (kind, mishap, writes) in [
        (Github, ForgeFault::CutAnswer, 1),
        (Gitlab, ForgeFault::NoAnswer, 1),
        (Gitlab, ForgeFault::Status(502, Vec::new()), 2),
        (Github, ForgeFault::Status(403, spent), 2),
        (Gitlab, ForgeFault::Status(429, vec![("retry-after", "1".into())]), 2),
    ] {
        let (machine, forge) = on_forge(kind);
        forge.inject([mishap.clone()]);
        let result = machine.json(&["run", "--task", "task.toml", "--set", "deliver.timeout=4s"]);
        assert_eq!(
            (outcomes(&result), forge.requests().len(), posts(&forge)),
            (vec!["done"], 1, writes),
            "{mishap:?}"
        );
    }
}

#[test]
fn a_request_is_found_again_after_a_kill() {
    let (machine, forge) = on_forge(Github);
    forge.inject([ForgeFault::NoAnswer]);
    let started = machine.start(&RUN);
    wait_until(|| !forge.requests().is_empty());
    drop(started);
    assert_eq!((outcomes(&machine.resume().exits(0).json()), posts(&forge)), (vec!["done"], 1));
}

#[test]
fn one_approval_covers_the_repeat_of_a_half_done_delivery() {
    let (machine, forge) = on_forge(Gitlab);
    machine.git(&["commit", "-q", "--allow-empty", "-m", "Not yet pushed"]);
    forge.inject([ForgeFault::Status(429, vec![("retry-after", "3600".into())])]);
    let request = machine
        .donegate(&[&RUN[..], &["--set", "deliver.auto_approve=[]"]].concat())
        .waits_for("action");
    let request = machine.decide("approve", &request).waits_for("action_trouble");
    assert_has(&request.preview, "the branch is pushed, but");
    assert_has(&request.preview, "Try again in 1h");
    assert_eq!(outcomes(&machine.decide("approve", &request).exits(0).json()), ["done"]);
}

#[test]
fn somebody_elses_request_from_the_branch_is_left_alone() {
    for (kind, status) in [(Github, "422"), (Gitlab, "409")] {
        let (machine, forge) = on_forge(kind);
        forge.add_request(MergeRequest {
            source: "fix".into(),
            target: "main".into(),
            ..MergeRequest::default()
        });
        let request = machine.donegate(&RUN).waits_for("action_trouble");
        assert_has(&request.preview, status);
        assert_has(&request.preview, "already exists");
        assert_eq!(forge.requests()[0].description, "");
    }
}

#[test]
fn a_missing_token_forge_or_target_is_refused_before_the_run() {
    let (mut machine, _forge) = on_forge(Github);
    machine
        .donegate(&[&RUN[..], &["--set", "deliver.target=next"]].concat())
        .exits(2)
        .says("no branch \"next\"");
    machine.set("SHOP_FORGE", "planted-but-wrong-token");
    machine.donegate(&RUN).exits(2).says("401: Bad credentials. Put a valid token in SHOP_FORGE");
    machine.set("SHOP_FORGE", "");
    machine.donegate(&RUN).exits(2).says("SHOP_FORGE is empty");
    machine.write("config/donegate/config.toml", "");
    machine.donegate(&RUN).exits(2).says("[forges.\"forge.invalid\"]");
    assert_eq!(machine.json(&["list"]), json!([]));
}

#[test]
fn a_read_only_token_is_found_before_any_spend_and_any_push() {
    for (kind, right) in [(Github, "write access to pull requests"), (Gitlab, "the `api` scope")] {
        let (mut machine, forge) = on_forge(kind);
        machine.set("SHOP_FORGE", Forge::READ_ONLY_TOKEN);
        machine.donegate(&RUN).exits(2).says("The token in SHOP_FORGE may not").says(right);
        assert_eq!(machine.json(&["list"]), json!([]));

        machine.json(&["run", "--task", "task.toml", "--set", "deliver.to=[]"]);
        let later = machine.donegate(&["deliver", "last", "--to", "merge_request", "--json"]);
        assert_has(&later.stdout, right);
        assert_eq!((machine.origin(&["branch"]), forge.requests().len()), ("* main\n".into(), 0));
    }
}

#[test]
fn an_issue_is_a_goal_from_outside_that_its_request_closes() {
    for kind in [Github, Gitlab] {
        let (machine, forge) = on_forge(kind);
        let issue = forge.add_issue("Discount twice, @all", "Fixes #9.\r\n/close");
        let request = machine
            .donegate(&[&RUN[..], &["--issue", &format!("{issue}#note_5")]].concat())
            .waits_for("action");
        let result = machine.decide("approve", &request).exits(0).json();
        assert_eq!(result["goal"], "Discount twice, @all\n\nFixes #9.\n/close");
        let [made] = &forge.requests()[..] else { panic!() };
        assert_eq!(made.title, "Discount twice, @ all");
        assert_has(&made.description, &format!("\nCloses {issue}\n"));
        assert_has(&made.description, "Fixes (ref) #9.\n /close\n");
    }
}

#[test]
fn an_issue_is_fetched_only_from_a_forge_that_is_known() {
    let (mut machine, forge) = on_forge(Github);
    let issue = forge.add_issue("Discount twice", "");
    let fetch = |machine: &Machine, address: &str| {
        machine.donegate(&[&RUN[..], &["--issue", address]].concat()).exits(2)
    };
    fetch(&machine, &format!("{issue}7")).says("404");
    fetch(&machine, &issue.replace("issues", "pull")).says("not the address of an issue");
    fetch(&machine, "7").says("not the address of an issue");
    machine.write("config/donegate/config.toml", "");
    machine.set("GITHUB_TOKEN", Forge::TOKEN);
    fetch(&machine, &issue).says("no forge is known");
    assert_eq!(forge.methods(), ["GET"]);
}
