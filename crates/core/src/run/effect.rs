//! The work that a run waits for.

use std::time::SystemTime;

use super::{ActionStep, Phase, State, Worker};
use crate::agent::{CallRef, ThreadId};

/// Names a piece of work. Its details are in the state; its outcome is an `Input`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Capture,
    Baseline,
    /// Gather the tools and what the first request says of the repository.
    Survey,
    RunAgent {
        attempt: u32,
    },
    CallModel {
        thread: ThreadId,
        step: u32,
    },
    RunTool(CallRef),
    /// End the agent's processes and save its tree.
    Settle,
    Verify,
    /// Render the patch for the reviewer.
    Diff,
    Action {
        action: u32,
        step: ActionStep,
    },
    Notify {
        request: u32,
    },
    /// Put the workspace away before a suspension.
    Park,
}

impl Effect {
    /// Whether it costs nothing to leave it to another process. A model call or an action that is
    /// logged and never made would be taken for one that a crash cut off.
    pub fn can_wait(self) -> bool {
        !matches!(self, Self::CallModel { .. } | Self::Action { .. } | Self::Settle | Self::Park)
    }
}

impl State {
    /// The effects that should be under way. One that drops out of this list is to be cancelled.
    pub fn pending(&self) -> Vec<Effect> {
        if !self.is_active() {
            return Vec::new();
        }
        if self.stop.is_some() {
            let in_doubt = self.actions.iter().filter(|action| action.is_in_doubt());
            let settle = (!self.settled).then_some(Effect::Settle);
            return in_doubt.filter_map(|action| action.effect(self)).chain(settle).collect();
        }
        let mut effects = Vec::from_iter(self.phase_effect());
        effects.extend(self.threads.values().flat_map(|thread| thread.effects()));
        effects.extend(self.actions.iter().filter_map(|action| action.effect(self)));
        if self.settings.approvals.notify.is_some() {
            let untold = self.requests.keys().filter(|request| !self.notified.contains(request));
            effects.extend(untold.map(|&request| Effect::Notify { request }));
        }
        if effects.is_empty() && !self.requests.is_empty() {
            effects.push(Effect::Park);
        }
        effects
    }

    fn phase_effect(&self) -> Option<Effect> {
        match self.phase {
            Phase::Capturing => Some(Effect::Capture),
            Phase::Baselining => Some(Effect::Baseline),
            Phase::Surveying => Some(Effect::Survey),
            Phase::Working if self.worker != Worker::BuiltIn => {
                Some(Effect::RunAgent { attempt: self.attempts })
            }
            Phase::Claimed if self.threads.values().all(|thread| thread.is_at_rest()) => {
                Some(Effect::Settle)
            }
            Phase::Verifying => Some(Effect::Verify),
            Phase::Diffing => Some(Effect::Diff),
            Phase::Ready | Phase::Working | Phase::Claimed | Phase::Reviewing | Phase::Judged => {
                None
            }
        }
    }

    pub(super) fn waits_for_person(&self) -> bool {
        !self.requests.is_empty() && self.pending() == [Effect::Park]
    }

    /// When the run needs a `Tick`, should nothing else happen first.
    pub fn deadline(&self) -> Option<SystemTime> {
        let expiries = self.requests.values().filter_map(|open| open.expires_at);
        expiries.filter(|_| self.stop.is_none()).chain(self.out_of_time_at()).min()
    }

    /// When the time budget runs out, if it can interrupt the run now.
    pub(super) fn out_of_time_at(&self) -> Option<SystemTime> {
        let resting = !self.is_active() || self.stop.is_some() || self.waits_for_person();
        if resting || self.is_verified() {
            return None;
        }
        let left = self.settings.budget.time.saturating_sub(self.spent().time);
        self.clock.checked_add(left)?.checked_add(self.paused)
    }
}
