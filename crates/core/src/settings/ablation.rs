//! Ablations: runs that lack one part of the harness, so that an eval can measure that part.

use serde::{Deserialize, Serialize};

use super::{PolicySettings, Settings};

/// The part that a run lacks. Only `control` sets it, and such a run is never verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum Weakening {
    /// One attempt, with only the goal as its prompt and no path policy. The verifier judges only
    /// the changes that `policy` would have kept.
    NoHarness { policy: Box<PolicySettings> },
    /// The agent learns that an attempt failed, and not why.
    BareFeedback,
    /// The agent's claim of success ends the run, and the agent is told no verdict.
    SelfReport,
    /// A run whose process is killed starts again instead of resuming.
    NoState,
}

impl Weakening {
    /// Whether verdicts are only measured, and decide nothing.
    pub fn takes_the_agents_word(&self) -> bool {
        matches!(self, Self::NoHarness { .. } | Self::SelfReport)
    }
}

/// The switches of the harness loop. They are all that a run knows of an ablation.
#[derive(Clone, Copy, Debug)]
pub struct LoopRules<'a> {
    /// Whether the prompt states the test command, the path policy and the baseline.
    pub(crate) briefs_agent: bool,
    pub(crate) feedback: FeedbackLevel,
    /// If set, the run ends there as `ablated`, and is never verified.
    pub(crate) ends_unverified: Option<EndsOn>,
    /// If set, the verifier judges only the changes that this policy allows.
    pub judged_under: Option<&'a PolicySettings>,
}

/// What the agent is told after a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FeedbackLevel {
    Full,
    FailureOnly,
    /// What policy undid, and nothing of the verdict.
    PolicyOnly,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum EndsOn {
    Pass,
    ClaimOfSuccess,
    FirstVerdict,
}

impl Settings {
    pub fn loop_rules(&self) -> LoopRules<'_> {
        use EndsOn::{ClaimOfSuccess, FirstVerdict, Pass};
        use FeedbackLevel::{FailureOnly, Full, PolicyOnly};
        let (briefs_agent, feedback, ends_unverified, judged_under) = match &self.weakened {
            None => (true, Full, None, None),
            Some(Weakening::NoState) => (true, Full, Some(Pass), None),
            Some(Weakening::BareFeedback) => (true, FailureOnly, Some(Pass), None),
            Some(Weakening::SelfReport) => (true, PolicyOnly, Some(ClaimOfSuccess), None),
            Some(Weakening::NoHarness { policy }) => {
                (false, PolicyOnly, Some(FirstVerdict), Some(&**policy))
            }
        };
        LoopRules { briefs_agent, feedback, ends_unverified, judged_under }
    }
}
