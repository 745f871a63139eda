use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommandLine;

/// How the work is judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VerifySettings {
    /// The test command.
    #[schemars(extend("x-safe" = "any"))]
    pub command: Option<CommandLine>,
    /// The time limit of one run of it.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    pub timeout: Duration,
}

impl Default for VerifySettings {
    fn default() -> Self {
        Self { command: None, timeout: Duration::from_mins(10) }
    }
}
