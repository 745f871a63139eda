use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::CommandLine;

/// One MCP server. It runs outside the sandbox, so no key is safe for an untrusted file.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// A program to start on the host, which speaks on standard input and output.
    #[schemars(extend("x-replaces" = ["url", "headers", "headers_env", "proxy", "ca_file"]))]
    pub command: Option<CommandLine>,
    /// The program's working folder. A new, empty one unless set.
    #[schemars(extend("x-path" = true))]
    pub folder: Option<PathBuf>,
    /// Variables to set for the program. They are recorded with the run, so secrets belong in
    /// `pass_env`.
    pub env: BTreeMap<String, String>,
    /// Host variables to pass to the program, by name.
    #[schemars(extend("x-variable" = true))]
    pub pass_env: Vec<String>,
    /// The address of a server that speaks Streamable HTTP, instead of a program.
    #[schemars(extend("x-replaces" = ["command", "folder", "env", "pass_env"]))]
    pub url: Option<String>,
    /// Request headers. They are recorded with the run, so secrets belong in `headers_env`.
    pub headers: BTreeMap<String, String>,
    /// Request headers, each with the variable that holds its value.
    #[schemars(extend("x-variable" = true))]
    pub headers_env: BTreeMap<String, String>,
    /// An HTTP proxy. `HTTPS_PROXY` or `HTTP_PROXY` unless set. Never used for loopback.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the system's.
    #[schemars(extend("x-path" = true))]
    pub ca_file: Option<PathBuf>,
    /// The server's tools to offer, by name or glob.
    #[default(vec!["*".into()])]
    pub tools: Vec<String>,
    /// The tools, by name or glob, whose calls are not risky actions.
    pub harmless: Vec<String>,
    /// The time that the server has to start and list its tools.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_mins(1))]
    pub start_timeout: Duration,
    /// The time limit of one call.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String", extend("x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_mins(2))]
    pub timeout: Duration,
}
