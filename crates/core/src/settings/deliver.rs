use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What becomes of a verified tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeliverSettings {
    /// The steps to take. A merge request implies a push.
    pub to: Vec<Delivery>,
    /// The steps that need no person.
    pub auto_approve: Vec<Delivery>,
}

/// In the order in which they are taken.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Branch,
    Push,
    MergeRequest,
    DefaultBranch,
}

impl DeliverSettings {
    pub fn steps(&self) -> Vec<Delivery> {
        let implied = self.to.contains(&Delivery::MergeRequest).then_some(Delivery::Push);
        let mut steps: Vec<Delivery> = self.to.iter().copied().chain(implied).collect();
        steps.sort();
        steps.dedup();
        steps
    }
}
