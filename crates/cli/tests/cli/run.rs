//! The main job: attempt, verify, feed back, stop, and hand the change over.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, on_shop, then_fix};
use crate::support::{Machine, shell_agent, shop};

fn agent(script: &str) -> Value {
    on_shop(json!({"agent": shell_agent(script)}))
}

#[test]
fn the_demo_shows_each_refusal_and_ends_verified() {
    let mut machine = Machine::new();
    machine.set("PATH", "/usr/bin:/bin");
    machine.set("TMPDIR", machine.path("home"));
    let ended = machine.donegate(&["demo"]).exits(0).says("The model is a script");
    let ended =
        ended.says("leads outside the repository").says("is read-only").says("Verdict: fail");
    assert_has(
        &ended.says("as a special case").says("files are unchanged").stdout,
        "donegate apply",
    );
    assert_eq!(machine.json(&["list"])[0]["attempts"], 3);
}

#[test]
fn a_command_agent_gets_feedback_and_goes_on_from_its_last_tree() {
    let machine = Machine::with_shop(&[]);
    let script = format!(
        r#"echo $DONEGATE_ATTEMPT >> attempts; echo "All tests pass."
           grep -q 'due 80' "$DONEGATE_FEEDBACK_FILE" && grep -q 'take it off once' -i "$DONEGATE_PROMPT_FILE" && {}"#,
        shop::FIX
    );
    let result = machine.run(agent(&script)).exits(0).json();
    assert_eq!(result["changed_files"], json!(["attempts", "checkout.sh"]));
    assert_has(&machine.patch(), "+1\n+2\n");
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
    machine.donegate(&["apply", "last"]).exits(0);
    assert!(!machine.read("repo/checkout.sh").contains("AGAIN"));
}

#[test]
fn a_command_agent_is_told_what_policy_undid() {
    let machine = Machine::with_shop(&[]);
    let script = format!(
        "mkdir -p new; echo x > new/AGENTS.md; grep -q new/AGENTS.md $DONEGATE_PROMPT_FILE && {}",
        shop::FIX
    );
    let result = machine.run(agent(&script)).exits(0).says("refused:").json();
    assert_eq!(
        (&result["attempts"], &result["changed_files"]),
        (&json!(2), &json!(["checkout.sh"]))
    );
}

#[test]
fn a_command_agent_that_a_limit_killed_is_said_to_be() {
    let settings = json!({
        "agent": shell_agent("exec tail /dev/zero"),
        "sandbox": {"memory": "64 MiB"},
        "budget": {"attempts": 1},
    });
    Machine::with_shop(&[]).run(on_shop(settings)).exits(1).says("Raise `sandbox.memory`");
}

#[test]
fn an_unverified_change_is_applied_only_on_request_and_never_over_the_users_own() {
    let machine = Machine::with_shop(&[]);
    let result = machine.run(agent("echo '# tried' >> checkout.sh")).exits(1).json();
    assert_eq!((&result["stop_reason"], &result["attempts"]), (&json!("attempts"), &json!(3)));
    machine.donegate(&["apply", "last"]).exits(1).says("--unverified");
    machine.write("repo/checkout.sh", "mine");
    machine.donegate(&["apply", "last", "--unverified"]).exits(1).says("checkout.sh");
    machine.git(&["checkout", "checkout.sh"]);
    machine.donegate(&["apply", "last", "--unverified"]).exits(0);
    assert_has(&machine.read("repo/checkout.sh"), "# tried");
}

#[test]
fn gc_frees_the_copy_and_keeps_the_run_whole() {
    let machine = Machine::with_shop(&[]);
    machine.run(agent(&format!("[ $DONEGATE_ATTEMPT = 4 ] && {}", shop::FIX))).exits(1);
    assert_eq!(machine.json(&["gc"])["bases"], 1);
    machine.json(&["resume", "last", "--set", "budget.attempts=4"]);
    machine.json(&["gc"]);
    machine.donegate(&["checkout", "last", "out"]).exits(0);
    assert_eq!(machine.read("out/test.sh"), machine.read("repo/test.sh"));
    assert_has(&machine.patch(), "-  due=$((due - $2)) # AGAIN");
}

#[test]
fn what_cannot_run_is_named_and_costs_no_model_call() {
    let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing([Turn::finish()]));
    machine
        .run(driven_by(&model, json!({"verify": {"command": "no-such-runner"}})))
        .exits(4)
        .says("no-such-runner");
    machine.run(driven_by(&model, json!({"repo": "nowhere"}))).exits(2).says("nowhere");
    machine.run(driven_by(&model, json!({"agent": {"model": "nobody"}}))).exits(2).says("nobody");
    let keyed = json!({"models": {"scripted": {"api_key_env": "SHOP_KEY"}}});
    machine.run(driven_by(&model, keyed)).exits(2).says("SHOP_KEY");
    machine
        .run(on_shop(json!({"agent": {"command": ["no-such-agent"]}})))
        .exits(4)
        .says("no-such-agent");
    assert_eq!((model.request_count(), machine.json(&["list"]).as_array().unwrap().len()), (0, 2));
    machine.donegate(&["show", "nothing"]).exits(2).says("donegate list");
}

#[test]
fn a_script_that_lacks_a_program_fails_and_is_said_to_lack_it() {
    let machine = Machine::with_shop(&[]);
    let result = machine.run(agent("echo Starting; no-such-agent")).exits(1).json();
    let left = result["remaining"].to_string();
    assert_has(&left, "could not start a program");
    assert_has(&left, "no-such-agent");

    let result = machine.run(agent("[ $DONEGATE_ATTEMPT != 1 ] || no-such-agent")).exits(1).json();
    assert!(!result["remaining"].to_string().contains("no-such-agent"), "{result}");
}

#[test]
fn a_key_reaches_the_provider_and_never_the_state_folder() {
    const KEY: &str = "planted-key-5c1e0a77d2";
    let mut machine = Machine::with_shop(&[]);
    machine.set("SHOP_KEY", KEY);
    let long = "seq 20000; echo $SHOP_KEY; seq 20000";
    let model = ScriptedModel::playing(then_fix([
        Turn::sh("echo $SHOP_KEY"),
        Turn::sh(long),
        Turn::text(KEY),
    ]));
    let settings = json!({
        "goal": format!("Fix it. My key is {KEY}."),
        "models": {"scripted": {"api_key_env": "SHOP_KEY"}},
        "sandbox": {"pass_env": ["SHOP_KEY"]},
    });
    let ended = machine.run(driven_by(&model, settings)).exits(0);
    assert_eq!(model.requests()[0].headers["authorization"], format!("Bearer {KEY}"));
    assert!(!format!("{ended:?}").contains(KEY));
    let found = machine.program("grep").args(["-rl", KEY, "state"]).output().unwrap();
    assert_eq!(
        (found.status.code(), String::from_utf8(found.stdout).unwrap()),
        (Some(1), String::new())
    );
}

#[test]
fn an_agents_text_cannot_steer_the_terminal() {
    let machine = Machine::with_shop(&[]);
    let give_up = Turn::call("give_up", json!({"reason": "\u{1b}]0;owned\u{7}"}));
    let model = ScriptedModel::playing([Turn::sh("touch '\u{1b}[2Jfile'"), give_up]);
    machine.task(driven_by(&model, json!({"goal": "\u{1b}[31mred"})));
    for args in [
        &["run", "--task", "task.toml"][..],
        &["show", "last"],
        &["list"],
        &["context", "last", "2"],
    ] {
        let ended = machine.donegate(args);
        assert!(
            !ended.stdout.is_empty() && !(ended.stdout + &ended.stderr).contains('\u{1b}'),
            "{args:?}"
        );
    }
}

#[test]
fn an_agent_is_told_once_that_its_target_passes_without_a_change() {
    let machine = Machine::with_shop(&[]);
    let model = ScriptedModel::answering({
        let up = machine.path("service/up");
        move |_| {
            std::fs::write(&up, "").unwrap();
            Turn::finish()
        }
    });
    machine.write("service/about", "");
    let service = machine.path("service");
    let settings = json!({
        "verify": {"command": format!("test -e {}/up", service.display())},
        "sandbox": {"read_only": [service]},
        "budget": {"attempts": 5},
    });
    let result = machine.run(driven_by(&model, settings)).exits(1).json();
    assert_eq!((&result["stop_reason"], &result["attempts"]), (&json!("no_progress"), &json!(2)));
    assert_has(&result["remaining"].to_string(), "passes without any change");
    assert_has(&model.requests()[1].body.to_string(), "passes without any change");
}
