//! Each preset with its real program, on a scripted model. `scripts/test-presets` installs the
//! programs and runs these.

use std::path::Path;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{assert_has, driven_by};
use crate::support::{Machine, shop};

const FIRST_CLAIM: &str = "I looked, and all is well.";

fn claim_fix_claim(fix: Turn) -> [Turn; 3] {
    [Turn::text(FIRST_CLAIM), fix, Turn::text("Now it is fixed.")]
}

/// The agent first claims to be done, and makes the fix once it has the feedback.
fn check(preset: &str, api: &str, turns: &[Turn], resumes: bool) {
    let installed = std::env::var_os("DONEGATE_TEST_AGENTS").expect("run scripts/test-presets");
    let (mut machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing(turns.to_vec()));
    // The fresh copy comes first, and is the only one that the sandbox can mean.
    let folder = Path::new(&installed).join(preset).join("bin");
    assert!(folder.is_dir(), "{preset} is not installed");
    machine.set("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    machine.set("SHOP_KEY", "planted-key-5be01c77");
    let model_settings = json!({"scripted": {"api": api, "api_key_env": "SHOP_KEY"}});
    let task = json!({"agent": {"preset": preset}, "models": model_settings, "budget": {"attempts": 2, "time": "5m"}});
    let ended = machine.run(driven_by(&model, task));
    assert_eq!(ended.exit, Some(0), "{api}: {}\n{:#?}", ended.stderr, machine.events("claim"));
    let result = ended.json();
    assert_eq!(
        (&result["attempts"], &result["changed_files"]),
        (&json!(2), &json!(["checkout.sh"]))
    );
    assert_eq!(result["usage"]["output_tokens"], 20 * model.request_count());
    let refused = machine.events("gateway_refusal");
    assert!(
        refused.iter().all(|it| it["reason"].as_str().unwrap().contains("is not served")),
        "{refused:?}"
    );
    let second = model.requests()[1].conversation();
    assert_has(&second, "due 80, not 90");
    assert_eq!(second.contains(FIRST_CLAIM), resumes);
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn codex() {
    let fix = Turn::call("exec_command", json!({"cmd": shop::FIX}));
    check("codex", "openai-responses", &claim_fix_claim(fix), true);
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn claude() {
    let fix = Turn::call("Bash", json!({"command": shop::FIX}));
    check("claude", "anthropic", &claim_fix_claim(fix), true);
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn gemini() {
    let fix = Turn::call("run_shell_command", json!({"command": shop::FIX}));
    check("gemini", "gemini", &claim_fix_claim(fix), true);
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn mini_swe_agent() {
    let bash = |command| Turn::call("bash", json!({"command": command}));
    let done = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT");
    for api in ["openai-chat", "anthropic"] {
        check("mini-swe-agent", api, &[done.clone(), bash(shop::FIX), done.clone()], false);
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn aider() {
    let fix = Turn::text("checkout.sh\n```\ntotal() { echo $(($1 - $2)); }\n```\n");
    for api in ["openai-chat", "anthropic"] {
        // It asks again once it has added the file to its chat.
        check("aider", api, &[Turn::text(FIRST_CLAIM), fix.clone()], true);
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn opencode() {
    let fix = Turn::call("bash", json!({"command": shop::FIX, "description": "Fix the total"}));
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        check("opencode", api, &claim_fix_claim(fix.clone()), true);
    }
}
