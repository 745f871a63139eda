//! Secrets that a command mints, and secrets that must stay out of the record.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::gateway::assert_nowhere_in_state;
use crate::support::runs::{assert_has, driven_by, on_shop, then_fix};
use crate::support::{Machine, shell_agent, shop};

/// A command that prints numbered secrets. The prefix is split, since the command is logged.
const MINT: &str = "echo >> minted; echo short-'lived'-secret-$(wc -l < minted)";
const MINTED: &str = "short-lived-secret";

fn minting(lifetime: &str) -> Value {
    json!({
        "models": {"scripted": {"api_key_env": "SHOP_KEY"}},
        "credentials": {"SHOP_KEY": {"command": MINT, "lifetime": lifetime}},
    })
}

/// The number of the secret that each request carried.
fn secrets_sent(model: &ScriptedModel) -> String {
    let start = format!("Bearer {MINTED}-");
    model.requests().iter().map(|it| it.headers["authorization"].replace(&start, "")).collect()
}

#[test]
fn a_models_key_is_minted_once_and_again_when_it_expires() {
    for (lifetime, expected) in [("1h", "111"), ("1ms", "123")] {
        let (machine, model) =
            (Machine::with_shop(&[]), ScriptedModel::playing(then_fix([Turn::sh("sleep 0.01")])));
        machine.run(driven_by(&model, minting(lifetime))).exits(0);
        assert_eq!(secrets_sent(&model), expected);
    }
}

#[test]
fn a_key_that_is_refused_early_is_renewed_unseen_by_an_outside_agent() {
    let (machine, model) = (
        Machine::with_shop(&[]),
        ScriptedModel::playing([Turn::status(401), Turn::text(format!("{MINTED}-2"))]),
    );
    let ask = r#"curl -f -H "x-api-key: $OPENAI_API_KEY" $OPENAI_BASE_URL/chat/completions \
        -d '{"model":"scripted","messages":[{"role":"user","content":"hi"}]}' > seen.txt"#;
    let mut task = driven_by(&model, minting("1h"));
    task["agent"]["command"] = json!(format!("{ask} && {}", shop::FIX));
    assert_eq!(machine.run(task).exits(0).json()["attempts"], 1);
    assert_eq!(secrets_sent(&model), "12");
    assert_nowhere_in_state(&machine, MINTED);
}

#[test]
fn a_command_that_fails_stops_the_run_with_its_complaint() {
    let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing([Turn::finish()]));
    let mut task = driven_by(&model, minting("1h"));
    task["credentials"]["SHOP_KEY"]["command"] = json!("echo Please log in. >&2; exit 3");
    let result = machine.run(task).exits(4).json();
    assert_has(
        result["stop_message"].as_str().unwrap(),
        "`credentials.SHOP_KEY` failed (exit status: 3): Please log in.",
    );
    assert_eq!(model.request_count(), 0);
}

#[test]
fn a_minted_secret_cannot_be_passed_into_the_sandbox_or_minted_for_a_stranger() {
    let (machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing([Turn::finish()]));
    let mut task = driven_by(&model, minting("1h"));
    task["sandbox"] = json!({"pass_env": ["SHOP_KEY"]});
    machine.run(task).exits(2).says("never enters the sandbox");
    machine.write("repo/donegate.toml", "[credentials.SHOP_KEY]\ncommand = 'true'\n");
    machine.run(driven_by(&model, json!({}))).exits(2).says("needs your trust");
}

#[test]
fn an_mcp_server_starts_again_with_its_new_secret() {
    let model = ScriptedModel::playing(then_fix([Turn::call("demo__get-env", "{}")]));
    let machine = Machine::with_shop(&[]);
    let server = format!(
        "echo $SHOP_KEY >> {}; exec mcp-server-everything",
        machine.path("given").display()
    );
    let task = json!({
        "credentials": minting("1ms")["credentials"],
        "mcp": {"demo": {"command": server, "pass_env": ["SHOP_KEY"], "tools": ["get-env"], "harmless": ["*"]}},
    });
    machine.run(driven_by(&model, task)).exits(0);
    assert_eq!(machine.read("given"), format!("{MINTED}-1\n{MINTED}-2\n"));
    assert_has(&model.requests()[1].conversation(), "SHOP_KEY");
    assert_nowhere_in_state(&machine, MINTED);
}

#[test]
fn each_command_of_an_action_gets_a_secret_that_is_still_good() {
    let model = ScriptedModel::playing(then_fix([Turn::call("publish", "{}")]));
    let machine = Machine::with_shop(&[]);
    let publish = json!({
        "description": "Publish the shop.", "credentials": ["SHOP_KEY"], "auto_approve": [{}],
        "preview": "echo as $SHOP_KEY", "commit": "echo $SHOP_KEY | tee published", "verify": "test -e published",
    });
    let task =
        json!({"credentials": minting("1ms")["credentials"], "actions": {"publish": publish}});
    machine.run(driven_by(&model, task)).exits(0);
    let used = machine.read("published");
    assert!(used.starts_with(MINTED) && !used.ends_with("-1\n"), "{used}");
    assert!(!model.requests()[1].conversation().contains(MINTED));
    assert_nowhere_in_state(&machine, MINTED);
}

#[test]
fn a_passed_secret_stays_out_of_logs_blobs_and_feedback_even_when_printed_in_pieces() {
    const SECRET: &str = "planted-token-41d0c8e97a";
    let in_pieces = "printf %s ${SHOP_TOKEN%-*}; sleep 0.6; echo -${SHOP_TOKEN##*-}";
    let report = r#"echo "<testsuite><testcase name='shop'>$(sh test.sh >&2 || echo "<failure>$SHOP_TOKEN</failure>")</testcase></testsuite>" > report.xml"#;
    let mut machine = Machine::with_shop(&[]);
    machine.set("SHOP_TOKEN", SECRET);
    let agent = format!(
        "{in_pieces}; [ $DONEGATE_ATTEMPT = 1 ] || {{ cp $DONEGATE_FEEDBACK_FILE told; {}; }}",
        shop::FIX
    );
    let ended = machine.run(on_shop(json!({
        "agent": shell_agent(&agent),
        "verify": {"command": format!("{in_pieces}; {report}; sh test.sh"), "reports": ["report.xml"]},
        "sandbox": {"pass_env": ["SHOP_TOKEN"]},
    })));
    assert_has(&machine.patch(), "[secret]");
    assert!(!format!("{:?}", ended.exits(0)).contains("planted"));
    assert_nowhere_in_state(&machine, "planted");
}
