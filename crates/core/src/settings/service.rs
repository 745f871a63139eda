use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::CommandLine;

/// A server that starts afresh inside each sandbox, on that sandbox's own loopback.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSettings {
    /// A server that is installed on this machine. It needs no password.
    #[schemars(extend("x-safe" = "any"))]
    pub preset: Option<ServicePreset>,
    /// The preset's port. Its usual one unless set.
    #[schemars(extend("x-safe" = "any"))]
    pub port: Option<u16>,
    /// The preset's user, who may do everything. `postgres` or `root` unless set.
    #[schemars(extend("x-safe" = "any"))]
    pub user: Option<String>,
    /// The preset's empty database. `postgres` or `test` unless set.
    #[schemars(extend("x-safe" = "any"))]
    pub database: Option<String>,
    /// Starts any other server, in the workspace.
    #[schemars(extend("x-safe" = "any"))]
    pub command: Option<CommandLine>,
    /// Tried until it exits with 0, and then the service counts as started.
    #[schemars(extend("x-safe" = "any"))]
    pub ready: Option<CommandLine>,
    /// Variables for every command in the sandbox, beside those that the preset sets.
    pub env: BTreeMap<String, String>,
    /// How long it may take to get ready.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_mins(1))]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServicePreset {
    Postgres,
    Mysql,
    Mariadb,
    Redis,
}
