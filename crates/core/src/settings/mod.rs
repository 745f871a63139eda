//! The one schema of settings. A run records them resolved, and never reads a file again.
//!
//! Settings name the variables that hold secrets and never hold one, so they are safe to log.
//!
//! # Marks
//!
//! The loader knows no list of keys. It reads these marks from the schema, so a new key needs
//! only its field and, say, `#[schemars(extend("x-safe" = "lower", "x-positive" = true))]`.
//!
//! `x-safe` says what a file that the user has not trusted may do. **With no mark it may not
//! change the key.** A table's mark lets it create the table; the keys inside need their own.
//!
//! | `x-safe` | An untrusted file may |
//! |---|---|
//! | `"any"` | Set any value |
//! | `"lower"` | Lower the number, time or size. `x-unset` gives the value that `None` stands for |
//! | `"stricter"` | Turn a switch on, or pick a later variant of the enum |
//! | `"strictest"` | Pick the last variant of the enum |
//! | `"add"` | Add to the list, which keeps its earlier entries |
//! | `"deny"` | Add entries to the list or map whose value, or whose `decision`, is `deny` |
//! | `"narrow"` | Set globs that the earlier ones cover |
//!
//! | Mark | Meaning |
//! |---|---|
//! | `"x-path" = true` | Paths, relative to their file or to `~`. An untrusted file's stay in its repository |
//! | `"x-folder-of" = "KEY"` | A folder for commands. Unless set, that of the trusted layer which sets that key of its table |
//! | `"x-glob" = true` | Globs, relative to the repository, which must compile |
//! | `"x-hosts" = true` | Hosts to reach, which must be well formed |
//! | `"x-model" = true` | Names of models, which must exist and are completed |
//! | `"x-variable" = true` | Names of variables, never their values |
//! | `"x-unit" = "time"` or `"size"` | A quantity written as text, such as `"30m"` or `"8 GiB"` |
//! | `"x-positive" = true` | Above zero |
//! | `"x-adds-up" = true` | A list that every layer adds to, and none replaces |
//! | `"x-release" = "open"` or `"whole"` | On a section. A release pins only what it writes of an open one, and fixes every key of a whole one. It pins the others, and fixes what it writes |
//! | `"x-replaces" = [..]` | Setting the key unsets these keys of its table from earlier layers. In `[agent]`, such a key chooses the agent |

mod ablation;
mod action;
mod agent;
mod budget;
mod command;
mod credential;
mod deliver;
mod mcp;
mod model;
mod policy;
mod preset;
mod release;
mod requirement;
mod sandbox;
mod service;
mod verify;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::conversation::Api;
pub(crate) use ablation::{EndsOn, FeedbackLevel};
pub use ablation::{LoopRules, Weakening};
pub use action::{ActionSettings, ApprovalSettings};
pub use agent::{AgentSettings, Phases, ReviewSettings};
pub use budget::Budget;
pub use command::CommandLine;
pub use credential::CredentialSettings;
pub use deliver::{DeliverSettings, Delivery, ForgeKind, ForgeSettings};
pub use mcp::McpSettings;
pub use model::{ModelSettings, Price, Surcharge};
pub use policy::{CommandRule, Decision, PolicySettings};
pub use preset::PresetSettings;
pub use release::{CanarySettings, GateSettings, ReleaseMark, Tag};
pub use requirement::{LeastLevel, Requirement};
pub use sandbox::{Isolation, Level, SandboxSettings};
pub use service::{ServicePreset, ServiceSettings};
pub use verify::{CheckSettings, VerifySettings};
pub use workspace::WorkspaceSettings;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What the agent is to achieve.
    #[schemars(extend("x-safe" = "any", "x-release" = "open"))]
    pub goal: String,
    /// Whether strangers may have written the goal, as with a forge issue.
    #[schemars(extend("x-safe" = "stricter", "x-release" = "open"))]
    pub goal_is_outside_text: bool,
    /// Acceptance criteria in words, beyond the tests.
    #[schemars(extend("x-safe" = "any", "x-release" = "open"))]
    pub criteria: Vec<String>,
    /// Why a task is in its suite: `original_failure`, `neighbouring_case`, `adversarial` or
    /// `held_out`.
    #[schemars(extend("x-safe" = "any", "x-release" = "open"))]
    pub tags: Vec<Tag>,
    /// The folder to work on, or the address of a git repository.
    #[schemars(extend("x-safe" = "any", "x-path" = true, "x-release" = "open"))]
    pub repo: PathBuf,
    /// With an address as `repo`: a branch, a tag or a whole commit id. Unless set, the default
    /// branch. A run records the commit.
    #[schemars(extend("x-safe" = "any", "x-release" = "open"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[schemars(extend("x-release" = "whole"))]
    pub agent: AgentSettings,
    /// Model endpoints, by the name that `agent.model` uses.
    #[schemars(extend("x-release" = "whole"))]
    pub models: BTreeMap<String, ModelSettings>,
    /// Installed agents, by the name that `agent.preset` uses.
    #[schemars(extend("x-release" = "whole"))]
    pub presets: BTreeMap<String, PresetSettings>,
    /// Short-lived secrets, by the name of the variable that each stands for.
    pub credentials: BTreeMap<String, CredentialSettings>,
    #[schemars(extend("x-release" = "open"))]
    pub verify: VerifySettings,
    #[schemars(extend("x-release" = "open"))]
    pub workspace: WorkspaceSettings,
    /// Servers that the tests need, by name.
    #[schemars(extend("x-safe" = "any", "x-release" = "open"))]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, ServiceSettings>,
    pub review: ReviewSettings,
    /// Risky actions, by the name of their tool.
    pub actions: BTreeMap<String, ActionSettings>,
    #[schemars(extend("x-release" = "open"))]
    pub approvals: ApprovalSettings,
    #[schemars(extend("x-release" = "open"))]
    pub deliver: DeliverSettings,
    /// Forges other than github.com and gitlab.com, by the host in a remote's address.
    #[schemars(extend("x-release" = "open"))]
    pub forges: BTreeMap<String, ForgeSettings>,
    pub policy: PolicySettings,
    pub budget: Budget,
    pub sandbox: SandboxSettings,
    /// MCP servers, by the name that starts the names of their tools.
    pub mcp: BTreeMap<String, McpSettings>,
    pub gate: GateSettings,
    pub canary: CanarySettings,
    // No file can set these, since the schema does not have them.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseMark>,
    /// The eval that the run is part of.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval: Option<String>,
    /// The run's number among the candidates for its task, from 1.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<u32>,
    /// Who sent the run to a service, whose workers then drive it.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitter: Option<String>,
    /// Only an ablation sets it. A run reads it only through [`Self::loop_rules`].
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weakened: Option<Weakening>,
}

impl Settings {
    pub fn preset(&self) -> Option<(&String, &PresetSettings)> {
        self.presets.get_key_value(self.agent.preset.as_ref()?)
    }

    /// The model that reviews, or `None` if no review is wanted.
    pub fn reviewer(&self) -> Option<&str> {
        let usual =
            self.review.model.is_some() || self.deliver.to.contains(&Delivery::MergeRequest);
        let model = self.review.model.as_deref().or(self.agent.model.as_deref());
        model.filter(|_| self.review.enabled.unwrap_or(usual))
    }

    /// Turns the reviewer on for a new run that has criteria and a model. A run records this, since
    /// how its log folds must not depend on a later build's defaults.
    pub fn review_criteria(&mut self) {
        if !self.criteria.is_empty() && self.agent.model.is_some() {
            self.review.enabled.get_or_insert(true);
        }
    }

    /// The names of the models that a run may call.
    pub fn models_in_use(&self) -> BTreeSet<&str> {
        let AgentSettings { model, fallback_model, small_model, strong_model, .. } = &self.agent;
        let named = [model, fallback_model, small_model, strong_model].map(Option::as_deref);
        named.into_iter().chain([self.reviewer()]).flatten().collect()
    }
}
