//! Each preset with its real program, on a scripted model that goes by the vendors' real names, since
//! agents shape their requests by name. `scripts/test-presets` installs the programs
//! and runs these.

use std::path::Path;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{assert_has, on_shop};
use crate::support::{Machine, shop};

const FIRST_CLAIM: &str = "I looked, and all is well.";
const CLAUDE: &str = "claude-sonnet-5-6";
const GPT: &str = "gpt-6.2-sol";
const GEMINI: &str = "gemini-3.1-pro-preview";
/// One of each vendor, and a local one on Chat Completions.
const ANY: [&str; 4] = [CLAUDE, GPT, GEMINI, "qwen3-coder"];

fn claim_fix_claim(fix: Turn) -> [Turn; 3] {
    [Turn::text(FIRST_CLAIM), fix, Turn::text("Now it is fixed.")]
}

/// The agent first claims to be done, and makes the fix once it has the feedback.
fn check(preset: &str, name: &str, turns: &[Turn], resumes: bool) {
    let installed = std::env::var_os("DONEGATE_TEST_AGENTS").expect("run scripts/test-presets");
    let (mut machine, model) = (Machine::with_shop(&[]), ScriptedModel::playing(turns.to_vec()));
    // The fresh copy comes first, and is the only one that the sandbox can mean.
    let folder = Path::new(&installed).join(preset).join("bin");
    assert!(folder.is_dir(), "{preset} is not installed");
    machine.set("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    let (url, key) = match name.split('-').next() {
        Some("claude") => ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        Some("gemini") => ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
        _ => ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    };
    machine.set(url, model.url());
    machine.set(key, "planted-key-5be01c77");
    let budget = json!({"attempts": 2, "time": "5m"});
    let task = json!({"agent": {"preset": preset, "model": name}, "budget": budget});
    let ended = machine.run(on_shop(task));
    assert_eq!(model.refusals(), [""; 0], "{name}");
    assert_eq!(ended.exit, Some(0), "{name}: {}\n{:#?}", ended.stderr, machine.events("claim"));
    for request in model.requests() {
        assert!(request.body["model"] == name || request.path.contains(&format!("/{name}:")));
    }
    let result = ended.json();
    assert_eq!(result["attempts"], 2);
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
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
    for name in [GPT, "gpt-6.1-sol", "gpt-5.5"] {
        check("codex", name, &claim_fix_claim(fix.clone()), true);
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn claude() {
    let fix = Turn::call("Bash", json!({"command": shop::FIX}));
    check("claude", CLAUDE, &claim_fix_claim(fix), true);
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn gemini() {
    let fix = Turn::call("run_shell_command", json!({"command": shop::FIX}));
    for name in [GEMINI, "gemini-3.5-flash", "gemini-3.1-flash-lite"] {
        check("gemini", name, &claim_fix_claim(fix.clone()), true);
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn mini_swe_agent() {
    let bash = |command| Turn::call("bash", json!({"command": command}));
    let done = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT");
    for name in ANY {
        check("mini-swe-agent", name, &[done.clone(), bash(shop::FIX), done.clone()], false);
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn aider() {
    let fix = Turn::text("checkout.sh\n```\ntotal() { echo $(($1 - $2)); }\n```\n");
    for name in ANY {
        // It asks again once it has added the file to its chat.
        check("aider", name, &[Turn::text(FIRST_CLAIM), fix.clone()], true);
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn opencode() {
    let fix = Turn::call("bash", json!({"command": shop::FIX, "description": "Fix the total"}));
    for name in ANY {
        check("opencode", name, &claim_fix_claim(fix.clone()), true);
    }
}
