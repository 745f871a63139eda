use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommandLine;

/// Who does the work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// The model that drives the built-in loop.
    #[schemars(extend("x-safe" = "any", "x-model" = true, "x-replaces" = ["command", "preset"]))]
    pub model: Option<String>,
    /// Any program, run in the sandbox once an attempt.
    #[schemars(extend("x-safe" = "any", "x-replaces" = ["model", "preset"]))]
    pub command: Option<CommandLine>,
}
