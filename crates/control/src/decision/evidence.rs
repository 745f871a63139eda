//! The results of gates and of improvement rounds, as decisions store them.

use donegate_core::digest::Digest;
use donegate_core::settings::GateSettings;
use serde::{Deserialize, Serialize};

use super::Edit;
use crate::stats::{Comparison, Verdict};

/// Keeps a share that is exactly at its limit from failing by a rounding error.
pub(crate) const SLACK: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub passed: bool,
    /// The release that was serving, unless that was none or the gated one.
    pub against: Option<String>,
    pub eval_id: String,
    pub checks: Vec<Check>,
    /// Tasks that override what the release pins, and so were not run.
    pub tasks_left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// In a gate, the key of `[gate]` that it rests on, or `complete`.
    pub name: String,
    pub passed: bool,
    pub evidence: String,
}

impl Check {
    pub(crate) fn new(name: &str, passed: bool, evidence: String) -> Self {
        Self { name: name.into(), passed, evidence }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", if self.passed { "pass" } else { "FAIL" }, self.name, self.evidence)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub edit: Edit,
    /// A model may have written this.
    pub reason: String,
    /// The model that proposed it. Without one, a rule did.
    pub model: Option<String>,
}

/// A proposal, and what became of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Improvement {
    pub accepted: bool,
    pub parent: String,
    #[serde(flatten)]
    pub proposal: Proposal,
    pub checks: Vec<Check>,
    pub repeat: u32,
    /// The eval whose failures the proposer saw.
    pub mined_eval: String,
    pub replay_eval: String,
    /// `None` if it failed on the replay set.
    pub held_out_eval: Option<String>,
    pub suite_content: Digest,
    pub held_out_tasks: Vec<Digest>,
    /// How many earlier edits these held-out tasks have judged. Each adds a chance of a false gain.
    pub held_out_uses: usize,
    /// Tasks that override the release, and so were not run.
    pub tasks_left_out: Vec<String>,
    pub spent_usd: f64,
}

/// A small suite can seldom prove a loss, so a large observed loss fails even if not significant.
pub(crate) fn no_regression(limits: &GateSettings, comparison: &Comparison) -> Check {
    let most = limits.max_regression;
    let passed = comparison.tasks > 0
        && comparison.verdict != Verdict::Worse
        && comparison.difference + SLACK >= -most;
    let evidence = format!("{comparison}; it may lose {:.1} points", most * 100.0);
    Check::new("max_regression", passed, evidence)
}
