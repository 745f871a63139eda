//! The one schema of settings. A run records them resolved, and never reads a file again.
//!
//! Settings name the variables that hold secrets and never hold one, so they are safe to log.

mod agent;
mod budget;
mod command;
mod model;
mod policy;
mod sandbox;
mod verify;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use agent::AgentSettings;
pub use budget::Budget;
pub use command::CommandLine;
pub use model::{Api, ModelSettings, Price, Surcharge};
pub use policy::{CommandRule, Decision, PolicySettings};
pub use sandbox::SandboxSettings;
pub use verify::VerifySettings;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What the agent is to achieve.
    pub goal: String,
    /// Acceptance criteria in words, beyond the tests.
    pub criteria: Vec<String>,
    /// The folder to work on.
    pub repo: PathBuf,
    pub agent: AgentSettings,
    /// Model endpoints, by the name that `agent.model` uses.
    pub models: BTreeMap<String, ModelSettings>,
    pub verify: VerifySettings,
    pub policy: PolicySettings,
    pub budget: Budget,
    pub sandbox: SandboxSettings,
}
