use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// What the agent may touch and run. Globs are relative to the repository.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    /// The paths that the agent may change.
    #[schemars(extend("x-safe" = "narrow", "x-glob" = true))]
    #[default(vec!["**".into()])]
    pub writable: Vec<String>,
    /// Paths that it may not change, even if they are writable.
    #[schemars(extend("x-safe" = "add", "x-glob" = true))]
    #[default(["**/AGENTS.md", "**/CLAUDE.md", "donegate.toml"].map(Into::into).into())]
    pub read_only: Vec<String>,
    /// Paths that are absent from the sandbox, besides untracked secret files such as `.env`.
    #[schemars(extend("x-safe" = "add", "x-adds-up" = true, "x-glob" = true))]
    pub hidden: Vec<String>,
    /// The hosts that commands may reach, as `host`, `host:port` or a group such as `@pypi`. With
    /// none there is no network.
    #[schemars(extend("x-hosts" = true))]
    pub network: Vec<String>,
    /// The time limit of one command.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_mins(2))]
    pub command_timeout: Duration,
    /// The decision for a command that no rule matches.
    #[schemars(extend("x-safe" = "stricter"))]
    #[default(Decision::Allow)]
    pub default_command: Decision,
    /// Decisions by command. The strictest match wins.
    #[schemars(extend("x-safe" = "deny", "x-adds-up" = true))]
    pub rules: Vec<CommandRule>,
    /// Run only programs that a rule allows, as argument lists, with no shell.
    #[schemars(extend("x-safe" = "stricter"))]
    pub strict: bool,
    /// Decisions by tool name or glob. A name wins over globs, and among globs the strictest.
    #[schemars(extend("x-safe" = "deny"))]
    pub tools: BTreeMap<String, Decision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandRule {
    /// A program and its leading words, such as `git push`.
    pub command: String,
    /// What happens to a command that the rule matches.
    pub decision: Decision,
    /// Told to the model when the rule refuses a command.
    #[serde(default)]
    pub reason: Option<String>,
    /// Commands that the rule must match, checked when the settings are loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matches: Vec<String>,
    /// Commands that it must not match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_matches: Vec<String>,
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
