//! What a person has done about a finished run's verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::verdict::Finding;

/// Who accepted which review items, on which tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    pub by: String,
    pub tree: String,
    pub items: Vec<Finding>,
}

/// The run judges another run's tree again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recheck {
    /// The id of that run.
    pub of: String,
    pub by: String,
    /// Each setting that differs from those under which the change was made.
    pub changes: Vec<SettingChange>,
    /// Whether an agent made the change, so that the user does not have it yet.
    pub had_agent: bool,
    /// That agent's closing words.
    pub summary: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingChange {
    pub key: String,
    pub from: serde_json::Value,
    pub to: serde_json::Value,
}

impl Recheck {
    pub fn account(&self) -> Vec<String> {
        let under = if self.changes.is_empty() { "the same settings." } else { "other settings:" };
        let first =
            format!("The tree of run {}, judged again for {} under {under}", self.of, self.by);
        let changes =
            self.changes.iter().map(|it| format!("{} = {} (was {})", it.key, it.to, it.from));
        [first].into_iter().chain(changes).collect()
    }
}
