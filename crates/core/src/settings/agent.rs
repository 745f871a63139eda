use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::CommandLine;

/// Who does the work.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// The model that drives the built-in loop, or that a command or preset reaches through the
    /// gateway.
    #[schemars(extend("x-safe" = "any", "x-model" = true, "x-replaces" = ["command", "preset"]))]
    pub model: Option<String>,
    /// Any program, run in the sandbox once an attempt.
    #[schemars(extend("x-safe" = "any", "x-replaces" = ["model", "preset"]))]
    pub command: Option<CommandLine>,
    /// An installed agent: `aider`, `claude`, `codex`, `gemini`, `mini-swe-agent`, `opencode`, or
    /// one of `[presets]`.
    #[schemars(extend("x-safe" = "any", "x-replaces" = ["command"]))]
    pub preset: Option<String>,
    /// Lets a command or preset ask for tools that the provider runs, such as web search. They
    /// reach past `policy.network`, and their fees are not metered.
    pub provider_tools: bool,
    /// Takes over from a model that fails for good.
    #[schemars(extend("x-safe" = "any", "x-model" = true))]
    pub fallback_model: Option<String>,
    /// Writes summaries and does research.
    #[schemars(extend("x-safe" = "any", "x-model" = true))]
    pub small_model: Option<String>,
    /// Takes over after `strong_after` failed attempts.
    #[schemars(extend("x-safe" = "any", "x-model" = true))]
    pub strong_model: Option<String>,
    /// The failed attempts after which `strong_model` takes over.
    #[schemars(extend("x-safe" = "any"))]
    #[default(1)]
    pub strong_after: u32,
    /// How often a model call is tried again after a passing fault, such as a rate limit. The
    /// default spans over seven minutes.
    #[schemars(extend("x-safe" = "lower"))]
    #[default(20)]
    pub retries: u32,
    /// How deep sub-agents may nest. With 0 there are none.
    #[schemars(extend("x-safe" = "lower"))]
    #[default(1)]
    pub max_depth: u32,
    /// Text that the agent is given before the goal.
    #[schemars(extend("x-safe" = "any"))]
    pub instructions: String,
    /// Folders of skills, each in a folder with a `SKILL.md`. They win over the repository's.
    #[schemars(extend("x-path" = true))]
    pub skills: Vec<PathBuf>,
    /// A command agent gets it as `DONEGATE_SEED`. An eval sets it for each run.
    #[schemars(extend("x-safe" = "any"))]
    pub seed: Option<u32>,
    pub phases: Phases,
}

impl AgentSettings {
    /// Whether a program in the sandbox does the work, and not the built-in loop.
    pub fn is_outside(&self) -> bool {
        self.command.is_some() || self.preset.is_some()
    }
}

/// The tools that the built-in loop may use in each phase: names, or `@read` for all that only
/// read. A phase that is not set has no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Phases {
    /// Until there is a plan.
    pub unplanned: Option<Vec<String>>,
    /// Once there is a plan.
    pub planned: Option<Vec<String>>,
    /// After a failed attempt.
    pub retrying: Option<Vec<String>>,
}

/// A model that checks a change which has passed its tests against the goal and the criteria.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewSettings {
    /// On by default if `review.model` is set, or if there is a model and either `criteria` or a
    /// merge request to make.
    #[schemars(extend("x-safe" = "stricter"))]
    pub enabled: Option<bool>,
    /// The agent's model unless set.
    #[schemars(extend("x-safe" = "any", "x-model" = true))]
    pub model: Option<String>,
}
