//! What differs between the agents that have a hook.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_host::environment::Environment;

pub(super) const START_EVENT: &str = "SessionStart";
/// How long an agent is told to wait for an answer.
pub(super) const TIMEOUT: Duration = Duration::from_hours(1);
/// Gemini CLI takes any exit status above 1 for a refusal to stop, even the shell's for a missing
/// program. So a committed hook would trap the agent of everyone who lacks donegate.
pub(super) const NEVER_REFUSE: &str = " || exit 1";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Agent {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

impl Agent {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    pub(super) fn stop_event(self) -> &'static str {
        if self == Self::Gemini { "AfterAgent" } else { "Stop" }
    }

    /// The shell's line for the hook. `program` is quoted already.
    pub(super) fn command(self, program: &str) -> String {
        let guard = if self == Self::Gemini { NEVER_REFUSE } else { "" };
        format!("{program} hook {}{guard}", self.name())
    }

    /// [`TIMEOUT`], in the unit of the agent's settings.
    pub(super) fn timeout(self) -> u64 {
        TIMEOUT.as_secs() * if self == Self::Gemini { 1000 } else { 1 }
    }

    /// The file that holds the hook, in the agent's folder for a project or for the user.
    pub(super) fn file(self) -> &'static str {
        match self {
            Self::Claude | Self::Gemini => "settings.json",
            Self::Codex => "hooks.json",
            Self::Opencode => "plugins/donegate.js",
        }
    }

    pub(super) fn project_folder(self, project: &Path) -> PathBuf {
        project.join(format!(".{}", self.name()))
    }

    pub(super) fn user_folder(self, env: &Environment) -> Option<PathBuf> {
        let folder =
            |name: &str| env.get(OsStr::new(name)).filter(|it| !it.is_empty()).map(PathBuf::from);
        let in_home = |path: &str| Some(folder("HOME")?.join(path));
        match self {
            Self::Claude => folder("CLAUDE_CONFIG_DIR").or_else(|| in_home(".claude")),
            Self::Codex => folder("CODEX_HOME").or_else(|| in_home(".codex")),
            Self::Gemini => {
                Some(folder("GEMINI_CLI_HOME").or_else(|| folder("HOME"))?.join(".gemini"))
            }
            Self::Opencode => {
                Some(folder("XDG_CONFIG_HOME").or_else(|| in_home(".config"))?.join("opencode"))
            }
        }
    }

    /// What the user has left to do once the hook is installed.
    pub(super) fn next_step(self) -> &'static str {
        match self {
            Self::Claude | Self::Opencode => "It takes effect in the next session.",
            Self::Codex => {
                "Codex runs a hook only once you trust it: do that in /hooks, and start a new session."
            }
            Self::Gemini => {
                "It takes effect in the next session, in a folder that Gemini CLI trusts."
            }
        }
    }
}
