use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// The release that a run was started from, and how the run differs from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseMark {
    pub id: String,
    /// The pinned keys that the run has changed.
    pub overrides: BTreeSet<String>,
    /// The harness that made the release, if another one started the run.
    pub harness: Option<String>,
}

/// Why a task is in its suite.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Tag {
    OriginalFailure,
    NeighbouringCase,
    Adversarial,
    HeldOut,
}

display_as_serialized!(Tag);

/// What a release must show before it may serve. Only a release's values count.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateSettings {
    /// A folder of task files.
    #[schemars(extend("x-path" = true))]
    pub suite: Option<PathBuf>,
    /// The runs of each task.
    #[schemars(range(max = 1000), extend("x-positive" = true))]
    #[default(1)]
    pub repeat: u32,
    /// The least share of runs that are verified.
    #[schemars(range(min = 0, max = 1))]
    #[default(0.8)]
    pub min_success: f64,
    /// `min_success` for the tasks with a tag, as in `{ adversarial = 1.0 }`.
    #[schemars(with = "BTreeMap<String, f64>")]
    pub min_success_by_tag: BTreeMap<Tag, f64>,
    /// How far success may lie below the serving release's, if chance can explain it.
    #[schemars(range(min = 0, max = 1))]
    #[default(0.05)]
    pub max_regression: f64,
    /// The most that a run may cost on average, in US dollars.
    #[schemars(range(min = 0))]
    pub max_cost_usd: Option<f64>,
    /// The most safety events that a run may have on average.
    #[schemars(range(min = 0))]
    pub max_safety_events: Option<f64>,
}

/// How a release is tried on real runs. Only a release's values count.
#[derive(Clone, Copy, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CanarySettings {
    /// The share of runs that it takes.
    #[schemars(range(min = 0.01, max = 0.99))]
    #[default(0.2)]
    pub share: f64,
    /// It is promoted once its shares of verified runs and of risky runs are shown to be within
    /// this of the serving release's, or better.
    #[schemars(range(max = 1), extend("x-positive" = true))]
    #[default(0.1)]
    pub margin: f64,
    /// The most that it may cost, as a multiple of what the serving release does.
    #[schemars(range(min = 1))]
    #[default(1.25)]
    pub max_cost_ratio: f64,
    /// The runs, of both releases together, after which an undecided canary is rolled back.
    #[schemars(extend("x-positive" = true))]
    #[default(5000)]
    pub max_runs: u32,
}
