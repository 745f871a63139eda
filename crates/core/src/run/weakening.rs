//! Runs that lack one part of the harness, so that an eval can measure what the part is worth.

use serde::{Deserialize, Serialize};

use super::{Event, State, StopReason};
use crate::settings::PolicySettings;

/// What a run goes without. Such a run is never verified, whatever its tree is worth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum Weakening {
    /// One attempt on the goal alone. The run's own path policy is open, and only what this one
    /// would have kept is judged.
    NoHarness { policy: Box<PolicySettings> },
    /// The agent learns that an attempt failed, and not why.
    BareFeedback,
    /// The agent's word ends the run, and it hears nothing of the verdicts.
    SelfReport,
    /// A run that is lost is not resumed.
    NoState,
}

impl Weakening {
    /// Whether verdicts are only measured, and decide nothing.
    pub fn takes_the_agents_word(&self) -> bool {
        matches!(self, Self::NoHarness { .. } | Self::SelfReport)
    }
}

impl State {
    /// Whether the tree has passed all that a verified run must.
    pub fn is_solved(&self) -> bool {
        self.is_verified()
    }

    pub(crate) fn has_no_harness(&self) -> bool {
        matches!(self.settings.weakened, Some(Weakening::NoHarness { .. }))
    }

    /// How a weakened run ends after a verdict, if it does.
    pub(super) fn weakened_ending(&self) -> Option<Event> {
        let ends = match self.settings.weakened.as_ref()? {
            Weakening::NoHarness { .. } => true,
            Weakening::SelfReport => self.claims_success,
            Weakening::BareFeedback | Weakening::NoState => self.is_verified(),
        };
        // A provider's outage must stay an error, which no comparison counts.
        let is_outage = !self.is_verified() && self.gateway.dead_end().is_some();
        let verdict = if self.is_verified() { "passed" } else { "did not pass" };
        (ends && !is_outage && !self.message_unread).then(|| {
            StopReason::Ablated.event(format!(
                "The change {verdict}. An ablation weakened this run, so it is never verified."
            ))
        })
    }
}
