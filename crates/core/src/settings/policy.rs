use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the agent may touch and run. Globs are relative to the repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    /// The paths that the agent may change.
    pub writable: Vec<String>,
    /// Paths that it may not change, even if they are writable.
    pub read_only: Vec<String>,
    /// Paths that are absent from the sandbox, besides untracked secret files such as `.env`.
    pub hidden: Vec<String>,
    /// The time limit of one command.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub command_timeout: Duration,
    /// The decision for a command that no rule matches.
    pub default_command: Decision,
    /// Decisions by command. The strictest match wins.
    pub rules: Vec<CommandRule>,
}

impl Default for PolicySettings {
    fn default() -> Self {
        Self {
            writable: vec!["**".into()],
            read_only: ["**/AGENTS.md", "**/CLAUDE.md", "donegate.toml"].map(Into::into).into(),
            hidden: Vec::new(),
            command_timeout: Duration::from_mins(2),
            default_command: Decision::Allow,
            rules: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandRule {
    /// A program and its leading words, such as `git push`.
    pub command: String,
    pub decision: Decision,
    /// Told to the model when the rule refuses a command.
    #[serde(default)]
    pub reason: Option<String>,
}

/// Ordered from the most lenient to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}
