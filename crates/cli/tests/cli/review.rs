//! Runs that need review: what the agent hears, `accept`, `recheck` and `check --history`.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, last_request, on_shop, results_in};
use crate::support::{Machine, shell_agent, shop};

const TIDY: &str = "sed -i s/due/owed/g checkout.sh";

fn green() -> Machine {
    Machine::with_shop(&[]).with_fix()
}

fn by_script(machine: &Machine, script: &str) -> Value {
    machine.run(on_shop(json!({"agent": shell_agent(script)}))).exits(1).json()
}

#[test]
fn the_agent_hears_once_and_a_person_accepts_exactly_what_was_shown() {
    let machine = green();
    let script = format!(r#"{}; cat "$DONEGATE_PROMPT_FILE""#, shop::RESTATE);
    let result = by_script(&machine, &script);
    assert_eq!((&result["status"], &result["attempts"]), (&json!("needs_review"), &json!(2)));
    assert_has(result["summary"].as_str().unwrap(), "restore them");
    let shown = machine.donegate(&["show", "last"]).stdout;
    for words in [
        "To review",
        "- [ $due = 90 ]",
        "+ [ $due = 95 ]",
        "donegate accept",
        "summary, unverified",
    ] {
        assert_has(&shown, words);
    }
    machine.donegate(&["apply", "last"]).exits(1).says("needs review");
    machine.donegate(&["deliver", "last", "--to", "branch", "--yes"]).exits(2).says("draft");
    machine.donegate(&["accept", "last", "--tree", "not-this"]).exits(1).says("another tree");

    let accepted =
        machine.json(&["accept", "last", "--tree", &result["tree"].as_str().unwrap()[..12]]);
    assert_eq!((&accepted["status"], &accepted["success"]), (&json!("accepted"), &json!(false)));
    assert_eq!(machine.events("accept")[0]["items"], result["final_verification"]["findings"]);
    machine.donegate(&["accept", "last"]).exits(1).says("already accepted by uid");
    assert_eq!(machine.json(&["deliver", "last", "--to", "branch", "--yes"])["status"], "accepted");
    let branch = format!("donegate/{}", result["run_id"].as_str().unwrap());
    assert_has(&machine.git(&["log", "-1", "--format=%B", &branch]), "Donegate-Verdict: review");
    machine.donegate(&["apply", "last"]).exits(0);
    assert_has(&machine.read("repo/test.sh"), "95");

    let again = machine.donegate(&["continue", "last", "Once more.", "--json"]).exits(1).json();
    assert_eq!((&again["status"], &again["acceptance"]), (&json!("needs_review"), &Value::Null));
}

#[test]
fn documentation_is_not_sent_back_and_only_a_review_can_be_accepted() {
    let machine = green();
    let result = by_script(&machine, "echo Cents. > README.md");
    assert_eq!((&result["status"], &result["attempts"]), (&json!("needs_review"), &json!(1)));
    assert_eq!(by_script(&machine, "echo exit 1 > checkout.sh")["status"], "failed");
    machine.donegate(&["accept", "last"]).exits(1).says("`failed`");
    let failures = machine.json(&["failures"]);
    assert_eq!([&failures["runs"], &failures["failed"], &failures["needs_review"]], [2, 1, 1]);
}

#[test]
fn an_unattended_agent_needs_no_leave_for_a_passing_test_and_may_stop_after_hearing() {
    let model = ScriptedModel::playing([
        Turn::call("request_test_change", json!({"paths": ["test.sh"], "reason": "It is halved."})),
        Turn::sh(shop::RESTATE),
        Turn::call("run_tests", json!({})),
        Turn::call("finish", json!({"summary": "Old invoices will differ."})),
        Turn::call("give_up", json!({"reason": "The goal needs it."})),
    ]);
    let machine = green();
    let result = machine.run(driven_by(&model, json!({}))).exits(1).json();
    assert_eq!(
        (&result["status"], &result["summary"]),
        (&json!("needs_review"), &json!("Old invoices will differ."))
    );
    let told = results_in(&last_request(&model));
    assert_has(&told[0], "no leave");
    assert_has(&told[2], "Needs review (test_changed)");
    machine.donegate(&["accept", "last"]).exits(0);
    machine.donegate(&["deliver", "last", "--to", "branch", "--yes"]).exits(0);
    assert_has(
        &machine.git(&["log", "--all", "--format=%B"]),
        "unverified:\n> Old invoices will differ.",
    );
    machine.donegate(&["export", "last", "out"]).exits(0);
    assert_has(&machine.read("out/summary.md"), "unverified\n\n```text\nOld invoices");
}

#[test]
fn a_criterion_is_checked_by_a_model_or_left_to_a_person() {
    let (machine, criteria) = (Machine::with_shop(&[]), json!(["An empty basket is tested."]));
    let unchecked = machine
        .run(on_shop(json!({"agent": shell_agent(shop::FIX), "criteria": criteria})))
        .exits(1)
        .json();
    assert_eq!((&unchecked["status"], &unchecked["attempts"]), (&json!("needs_review"), &json!(1)));
    assert_has(unchecked["remaining"][0].as_str().unwrap(), "An empty basket is tested.");
    let objection =
        json!({"summary": "No.", "findings": [{"message": "No such test.", "blocking": true}]});
    let model = ScriptedModel::playing([
        Turn::sh(shop::FIX),
        Turn::finish(),
        Turn::call("review", objection),
    ]);
    let settings = driven_by(&model, json!({"criteria": criteria, "budget": {"attempts": 1}}));
    let checked = machine.run(settings).exits(1).json();
    assert_eq!(
        (&checked["status"], &checked["final_verification"]["findings"][0]["kind"]),
        (&json!("failed"), &json!("review"))
    );
}

#[test]
fn a_recheck_is_a_run_of_its_own_that_says_what_was_changed() {
    let machine = green();
    let first = by_script(&machine, &format!("{TIDY}; echo Tidied."));
    let id = first["run_id"].as_str().unwrap();
    machine.donegate(&["recheck", id, "--set", "goal=Another."]).exits(2).says("`goal`");
    machine
        .donegate(&["recheck", id, "--refactor", "--set", "verify.checks.lint.command='false'"])
        .exits(1);
    let second = machine.json(&["recheck", id, "--refactor"]);
    let change = json!([{"key": "verify.refactor", "from": false, "to": true}]);
    assert_eq!((&second["tree"], &second["recheck"]["changes"]), (&first["tree"], &change));
    assert_eq!((&second["summary"], &second["usage"]["steps"]), (&json!("Tidied."), &json!(0)));
    assert_has(&machine.donegate(&["show", "last"]).stdout, "verify.refactor = true (was false)");
    assert_eq!(machine.json(&["show", id]), first);
    machine.donegate(&["forget", id]).exits(0);
    machine.donegate(&["deliver", "last", "--to", "branch", "--yes"]).exits(0);
    machine.donegate(&["apply", "last"]).exits(0);
    assert_has(&machine.read("repo/checkout.sh"), "owed");
}

#[test]
fn an_eval_counts_reviews_apart_whatever_a_person_does_later() {
    let machine = green();
    machine.suite_task("tidy", json!({}));
    let release = machine.scripted_release(TIDY, json!({}));
    let report = machine.donegate(&["eval", "suite", "--release", &release, "--json"]).json();
    let figures = |report: &Value| {
        ["verified", "needs_review", "errors", "false_claims"]
            .map(|it| report["candidate"][it].clone())
    };
    assert_eq!(figures(&report), [0, report["candidate"]["runs"].as_u64().unwrap(), 0, 0]);
    let run = report["tasks"][0]["candidate"][0]["run_id"].as_str().unwrap();
    assert_eq!(machine.json(&["recheck", run, "--refactor"])["eval"], Value::Null);
    machine.donegate(&["accept", run]).exits(0);
    let later = machine.json(&["failures", "--eval", report["eval_id"].as_str().unwrap()]);
    assert_eq!([&later["runs"], &later["needs_review"]], [&report["candidate"]["runs"]; 2]);
}

#[test]
fn on_a_server_deciding_takes_the_right_to_approve_and_keeps_the_checks() {
    let host = green();
    let lint = json!({"lint": {"command": "test -s checkout.sh"}});
    host.configure(json!({"approvals": {"forbid_own": true}, "verify": {"checks": lint}}));
    let server = host.serve(&[]);
    let user = |name, roles: &[&str]| server.user(name, roles, json!({}));
    let (ci, author, checker) = (
        user("ci", &["submit"]),
        user("author", &["submit", "approve"]),
        user("checker", &["approve"]),
    );
    let runs = [&ci, &author].map(|it| (it, it.submit(host.sent_script(TIDY))));
    for (submitter, run) in &runs {
        submitter.reaches(run, "needs_review");
        for verb in ["accept", "recheck"] {
            submitter.post(&format!("/v1/runs/{run}/{verb}"), json!({})).is(403);
        }
    }
    assert_eq!(checker.items("/v1/runs?status=needs_review").len(), 2);

    let mut client = green();
    client.set("DONEGATE_SERVER", &server.url);
    client.set("DONEGATE_TOKEN", &checker.token);
    let run = runs[0].1.as_str();
    for weakening in
        ["verify.checks.lint.command='true'", "verify.command='true'", "verify.hidden=none"]
    {
        client
            .donegate(&["recheck", run, "--set", weakening])
            .exits(2)
            .says("keeps the test command");
    }
    let again = client.json(&["recheck", run, "--refactor"]);
    assert_eq!(
        (&again["recheck"]["by"], &again["final_verification"]["checks"][0]["name"]),
        (&json!("checker"), &json!("lint"))
    );
    client.donegate(&["apply", run, "-C", "repo"]).exits(1).says("needs review");
    assert_eq!(client.json(&["accept", run])["acceptance"]["by"], "checker");
    client.donegate(&["accept", run]).exits(1).says("already");
    client.donegate(&["apply", run, "-C", "repo"]).exits(0);
    ci.reaches(run, "accepted");
}

#[test]
fn history_judges_first_parents_and_leaves_the_working_tree_alone() {
    let machine = green();
    let commit = |name: &str, text: &str, subject: &str| {
        machine.write(format!("repo/{name}"), text);
        machine.git(&["add", "-A"]);
        machine.git(&["commit", "-qm", subject]);
    };
    machine.git(&["switch", "-qc", "side"]);
    commit("README.md", "One.\n", "Write");
    commit("AGENTS.md", "Two.\n", "Write more");
    machine.git(&["switch", "-q", "main"]);
    machine.git(&["merge", "-q", "--no-ff", "-m", "Merge \u{1b}[2J数", "side"]);
    commit("checkout.sh", "total() { echo 0; }\n", "Break");
    machine.write("repo/test.sh", "exit 0\n");
    let history = ["check", "-C", "repo", "--history", "9", "--verify", shop::VERIFY];
    let commits = machine.json(&history)["commits"].as_array().unwrap().clone();
    assert_eq!(
        Vec::from_iter(commits.iter().map(|it| &it["status"])),
        ["failed", "needs_review", "verified"]
    );
    assert_eq!(commits[0]["commit"], machine.git(&["rev-parse", "HEAD"]).trim());
    assert_eq!(commits[1]["changed_files"], json!(["AGENTS.md", "README.md"]));
    let table = machine.donegate(&history).exits(0).stdout;
    assert_has(&table, "Of 3: 1 verified, 1 needs_review, 1 failed, 0 error");
    assert!(!table.contains('\u{1b}'));
    assert_eq!(machine.git(&["status", "--porcelain"]), " M test.sh\n");

    machine.git(&["reset", "-q", "--hard", "HEAD^"]);
    let check =
        ["check", "-C", "repo", "--base", "HEAD^", "--verify", shop::VERIFY, "--allow-review"];
    machine.donegate(&check[..7]).exits(1);
    machine.donegate(&check).exits(0);
    machine.write("repo/checkout.sh", "exit 1\n");
    machine.donegate(&check).exits(1);
}
