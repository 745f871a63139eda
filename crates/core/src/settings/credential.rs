use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CommandLine;

/// A variable whose value a command mints, for a model, an MCP server or an action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialSettings {
    /// Runs outside the sandbox, in your home folder. It prints the secret, or JSON with `token`
    /// and perhaps `expires_in` or `expires_at`.
    pub command: CommandLine,
    /// How long a secret is used if the command names no expiry.
    #[serde(default = "default_lifetime", with = "humantime_serde")]
    #[schemars(with = "String", extend("x-positive" = true, "x-unit" = "time"))]
    pub lifetime: Duration,
}

fn default_lifetime() -> Duration {
    Duration::from_mins(5)
}
