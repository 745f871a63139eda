//! donegate with its sandbox and its log on, and its peers with neither.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use donegate_testkit::Turn;
use serde_json::json;

#[derive(Clone, Copy)]
pub(crate) enum Contender {
    Donegate,
    Mini,
    Codex,
}

impl Contender {
    pub(crate) fn program(self) -> PathBuf {
        let peer = |path| {
            // `scripts/bench` also sees to it that loopback is their only network.
            let agents = std::env::var_os("DONEGATE_TEST_AGENTS").expect("run scripts/bench");
            Path::new(&agents).join(path)
        };
        match self {
            Self::Donegate => std::env::var_os("DONEGATE_BENCH_BINARY")
                .map_or(env!("CARGO_BIN_EXE_donegate").into(), PathBuf::from),
            Self::Mini => peer("mini-swe-agent/bin/mini"),
            Self::Codex => peer("codex/bin/codex"),
        }
    }

    /// A reply that has it run a command.
    pub(crate) fn shell(self, command: &str) -> Turn {
        match self {
            Self::Donegate => Turn::sh(command),
            Self::Mini => Turn::call("bash", json!({"command": command})),
            Self::Codex => Turn::call("exec_command", json!({"cmd": command})),
        }
    }

    /// Sets it to work in the folder `repo`, on the model at `url`.
    pub(crate) fn instruct(self, command: &mut Command, url: &str) {
        match self {
            Self::Donegate => command.args(["run", "--task", "../task.toml"]),
            Self::Mini => command
                .args(["--yolo", "--exit-immediately", "--cost-limit", "0", "--task", "Count."])
                .args(["--model", "openai/scripted", "--output", "../trajectory.json"])
                .envs([("OPENAI_BASE_URL", url), ("LITELLM_LOCAL_MODEL_COST_MAP", "True")])
                .envs([("MSWEA_CONFIGURED", "true"), ("MSWEA_COST_TRACKING", "ignore_errors")]),
            Self::Codex => {
                let provider = format!(
                    "model_providers.bench={{name='bench',base_url='{url}',\
                     env_key='OPENAI_API_KEY',wire_api='responses'}}"
                );
                let settings = [
                    &provider,
                    "model_provider='bench'",
                    "approval_policy='never'",
                    "sandbox_mode='danger-full-access'",
                    "web_search='disabled'",
                    "check_for_update_on_startup=false",
                    "analytics.enabled=false",
                ];
                command.arg("exec").args(settings.into_iter().flat_map(|it| ["-c", it]));
                command.args(["--skip-git-repo-check", "--model", "scripted", "Count."])
            }
        };
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Donegate => "donegate",
            Self::Mini => "mini-swe-agent",
            Self::Codex => "Codex",
        })
    }
}
