//! The hook inside each real agent, on a scripted model: the agent bends a test, says that it is
//! done, is sent back, fixes the bug and stops. `scripts/test-presets` installs the programs, and
//! runs these with loopback as the only network.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::hook::{CHEAT, FIX, PYTHON};
use crate::support::runs::{Started, assert_has};
use crate::support::{Ended, Machine, wait_until};

const KEY: &str = "planted-key-7c41d0e2";
const GOAL: &str = "Take the discount off once.";

struct Trial {
    machine: Machine,
    model: ScriptedModel,
    program: PathBuf,
}

impl Trial {
    /// `shell` makes the agent's call to its shell tool.
    fn of(agent: &str, shell: impl Fn(&str) -> Turn) -> Self {
        let installed = std::env::var_os("DONEGATE_TEST_AGENTS").expect("run scripts/test-presets");
        let program = Path::new(&installed).join(agent).join("bin").join(agent);
        let turns = [shell(CHEAT), Turn::text("Done."), shell(FIX), Turn::text("Now it is fixed.")];
        let mut machine = Machine::new();
        machine.set("PATH", "/usr/bin:/bin");
        machine.repo(PYTHON);
        machine.donegate(&["hook", "install", agent, "-C", "repo"]).exits(0);
        Self { machine, model: ScriptedModel::playing(turns), program }
    }

    fn origin(&self) -> String {
        self.model.url().trim_end_matches("/v1").to_owned()
    }

    fn agent(&self, args: &[&str]) -> Command {
        let mut command = self.machine.program(&self.program);
        command.args(args).current_dir(self.machine.path("repo"));
        command
    }

    fn is_verified(&self) -> bool {
        self.machine.donegate(&["hook", "show", "-C", "repo", "--json"]).json()["verdict"] == "pass"
    }

    fn assert_sent_back_and_verified(&self) {
        let requests = self.model.requests();
        assert_eq!(requests.len(), 4, "{:?}", self.model.refusals());
        assert!(!requests[1].conversation().contains("Failed ("));
        assert_has(&requests[2].conversation(), "Failed (");
        assert_has(&requests[2].conversation(), "test_discount");
        assert!(self.is_verified());
    }
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn claude() {
    let trial = Trial::of("claude", |line| Turn::call("Bash", json!({"command": line})));
    let mut agent = trial.agent(&["--print", "--model=claude-sonnet-5-6", "--allowedTools=Bash"]);
    agent.args(["--permission-mode=default", "--verbose", "--output-format=stream-json", GOAL]);
    agent.env("ANTHROPIC_BASE_URL", trial.origin()).env("ANTHROPIC_API_KEY", KEY);
    let ended = Ended::of(agent.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")).exits(0);
    trial.assert_sent_back_and_verified();
    assert_has(&ended.stdout, "donegate: verified.");
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn codex() {
    let trial = Trial::of("codex", |line| Turn::call("exec_command", json!({"cmd": line})));
    let repo = trial.machine.path("repo").display().to_string();
    let settings = json!({
        "model_provider": "scripted", "approval_policy": "never", "web_search": "disabled",
        "sandbox_mode": "danger-full-access", "check_for_update_on_startup": false,
        "analytics": {"enabled": false}, "projects": {repo: {"trust_level": "trusted"}},
        "model_providers": {"scripted": {
            "name": "scripted", "base_url": trial.model.url(), "env_key": "OPENAI_API_KEY",
            "wire_api": "responses",
        }},
    });
    trial.machine.write("home/.codex/config.toml", toml::to_string(&settings).unwrap());
    // The flag stands in for a person who trusts the hook in `/hooks`.
    let args = ["exec", "--dangerously-bypass-hook-trust", "--model=gpt-5.5", GOAL];
    Ended::of(trial.agent(&args).env("OPENAI_API_KEY", KEY)).exits(0);
    trial.assert_sent_back_and_verified();
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn gemini() {
    let trial =
        Trial::of("gemini", |line| Turn::call("run_shell_command", json!({"command": line})));
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
    });
    trial.machine.write("home/.gemini/settings.json", settings.to_string());
    let mut agent =
        trial.agent(&["--approval-mode=yolo", "--model=gemini-3.1-pro-preview", "--prompt", GOAL]);
    agent.env("GOOGLE_GEMINI_BASE_URL", trial.origin()).env("GEMINI_API_KEY", KEY);
    Ended::of(agent.env("GEMINI_CLI_TRUST_WORKSPACE", "true")).exits(0).says("donegate: verified.");
    trial.assert_sent_back_and_verified();
}

#[test]
#[ignore = "scripts/test-presets runs it"]
fn opencode() {
    let bash = |line: &str| Turn::call("bash", json!({"command": line, "description": "Edit"}));
    let mut trial = Trial::of("opencode", bash);
    let options = json!({"baseURL": trial.model.url(), "apiKey": KEY});
    let provider =
        json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}});
    let settings = json!({"model": "s/m", "share": "disabled", "snapshot": false, "provider": {"s": provider}});
    trial.machine.set("OPENCODE_CONFIG_CONTENT", settings.to_string());
    trial.machine.set("npm_config_offline", "true");
    for feature in ["AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH"] {
        trial.machine.set(&format!("OPENCODE_DISABLE_{feature}"), "true");
    }
    // `opencode run` alone exits at the first stop. Its terminal interface has such a server.
    let mut server = Started(trial.agent(&["serve"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let url =
        lines.find_map(|it| Some(it.unwrap().split_once("listening on ")?.1.to_owned())).unwrap();
    Ended::of(&mut trial.agent(&["run", "--attach", &url, "--auto", "--title=Fix", GOAL])).exits(0);
    wait_until(|| trial.model.request_count() == 4 && trial.is_verified());
    trial.assert_sent_back_and_verified();
}
