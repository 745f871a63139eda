use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommandLine;

/// Who does the work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// The model that drives the built-in loop.
    pub model: Option<String>,
    /// Any program, run in the sandbox once an attempt.
    pub command: Option<CommandLine>,
}
