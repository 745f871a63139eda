//! The work that a run waits for.

use std::time::SystemTime;

use super::{ActionStep, Phase, State};
use crate::agent::{CallRef, ThreadId};
use crate::event::Worker;
use crate::thread::{CallState, Thread};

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
    /// Save the workspace before a suspension.
    Park,
}

impl Effect {
    /// Whether the effect can be left to another process at no cost. A model call or an action that
    /// is logged and never made would look like one that a crash cut off.
    pub fn can_wait(self) -> bool {
        !matches!(self, Self::CallModel { .. } | Self::Action { .. } | Self::Settle | Self::Park)
    }
}

impl Thread {
    fn effects(&self) -> impl Iterator<Item = Effect> {
        let model =
            self.calling.iter().map(|it| Effect::CallModel { thread: self.id, step: it.step });
        let running = self.calls.iter().filter(|call| call.stage == CallState::Running);
        model.chain(running.map(|call| Effect::RunTool(call.id)))
    }
}

impl State {
    /// The effects that should be under way. One that drops out of this list is to be cancelled.
    pub fn pending(&self) -> Vec<Effect> {
        if !self.is_active() {
            return Vec::new();
        }
        if self.lifecycle.stop.is_some() {
            let in_doubt = self.actions.iter().filter(|action| action.is_in_doubt());
            let settle = (!self.lifecycle.settled).then_some(Effect::Settle);
            return in_doubt.filter_map(|action| action.effect(self)).chain(settle).collect();
        }
        let mut effects = Vec::from_iter(self.phase_effect());
        effects.extend(self.agent.threads.values().flat_map(|thread| thread.effects()));
        effects.extend(self.actions.iter().filter_map(|action| action.effect(self)));
        if self.settings.approvals.notify.is_some() {
            effects.extend(self.requests.unnotified().map(|request| Effect::Notify { request }));
        }
        if effects.is_empty() && !self.requests.open.is_empty() {
            effects.push(Effect::Park);
        }
        effects
    }

    fn phase_effect(&self) -> Option<Effect> {
        match self.harness.phase {
            Phase::Capturing => Some(Effect::Capture),
            Phase::Baselining => Some(Effect::Baseline),
            Phase::Surveying => Some(Effect::Survey),
            Phase::Working if self.worker != Worker::BuiltIn => {
                Some(Effect::RunAgent { attempt: self.harness.attempts })
            }
            Phase::Claimed if self.agent.threads.values().all(|thread| thread.is_idle()) => {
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
        !self.requests.open.is_empty() && self.pending() == [Effect::Park]
    }

    /// When the run needs a `Tick`, should nothing else happen first.
    pub fn deadline(&self) -> Option<SystemTime> {
        let expiries = self.requests.open.values().filter_map(|open| open.expires_at);
        expiries.filter(|_| self.lifecycle.stop.is_none()).chain(self.out_of_time_at()).min()
    }

    /// When the time budget runs out, if it can interrupt the run now.
    pub(super) fn out_of_time_at(&self) -> Option<SystemTime> {
        let resting = !self.is_active() || self.lifecycle.stop.is_some() || self.waits_for_person();
        if resting || self.is_verified() || self.ends_in_review() {
            return None;
        }
        let left = self.settings.budget.time.saturating_sub(self.spending.current.time);
        self.clock.checked_add(left)?.checked_add(self.paused)
    }
}
