//! Stall detection: noticing that a thread makes no progress.

use std::collections::VecDeque;

use super::OpenCall;
use crate::agent::ToolOutput;
use crate::digest::Digest;
use crate::event::StallStage;

/// How many of the last calls are compared.
const WINDOW: usize = 20;
/// How many calls may leave both the tree and an open plan unchanged.
const PLAN_PATIENCE: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symptom {
    SameCall,
    SameError,
    Reverted,
    PlanUnchanged,
}

#[derive(Clone, Debug)]
struct Observation {
    call: Digest,
    gist: Option<Digest>,
    is_error: bool,
    tree: Option<Digest>,
    symptom: Option<Symptom>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StallDetector {
    recent: VecDeque<Observation>,
    idle_under_plan: u32,
    /// The last stage that the model was told of.
    pub(super) stage: Option<StallStage>,
}

impl StallDetector {
    pub(super) fn observe(
        &mut self,
        call: &OpenCall,
        output: &ToolOutput,
        tree: Option<Digest>,
        planned: bool,
    ) {
        if output.live {
            return;
        }
        // One rule can refuse many different tries, and a refusal does not end a run.
        let is_error = output.is_error && !call.refused;
        let mut seen = Observation {
            call: call.signature(),
            gist: output.gist,
            is_error,
            tree,
            symptom: None,
        };
        let new_tree = self.recent.iter().all(|earlier| earlier.tree != tree);
        self.idle_under_plan = if planned && !new_tree { self.idle_under_plan + 1 } else { 0 };
        seen.symptom = self.symptom(&seen, new_tree);
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(seen);
        if self.symptoms().next().is_none() {
            self.stage = None;
        }
    }

    pub(super) fn plan_moved(&mut self) {
        self.idle_under_plan = 0;
    }

    fn symptom(&self, now: &Observation, new_tree: bool) -> Option<Symptom> {
        let same_result = || self.recent.iter().filter(|earlier| earlier.gist == now.gist);
        let same_call =
            |earlier: &Observation| earlier.call == now.call && earlier.tree == now.tree;
        // `gist` cannot mask every timing, so a failing call that is repeated at once counts
        // whatever it prints.
        let fails_again =
            now.is_error && self.recent.back().is_some_and(|last| last.is_error && same_call(last));
        if fails_again || same_result().any(same_call) {
            Some(Symptom::SameCall)
        } else if !new_tree && self.recent.back().is_some_and(|last| last.tree != now.tree) {
            Some(Symptom::Reverted)
        } else if now.is_error
            && now.gist.is_some()
            && same_result().filter(|it| it.is_error).count() > 1
        {
            Some(Symptom::SameError)
        } else {
            (self.idle_under_plan > PLAN_PATIENCE).then_some(Symptom::PlanUnchanged)
        }
    }

    fn symptoms(&self) -> impl Iterator<Item = Symptom> {
        self.recent.iter().filter_map(|seen| seen.symptom)
    }

    /// A stage that has been reached and not yet acted on.
    pub(crate) fn due(&self) -> Option<(StallStage, Symptom)> {
        let stage = match self.symptoms().count() {
            0..3 => return None,
            3..6 => StallStage::Replan,
            6..9 => StallStage::Narrow,
            _ => StallStage::Stop,
        };
        // No stage is skipped, even if one reply held many calls.
        let next = match self.stage {
            None => StallStage::Replan,
            Some(StallStage::Replan) => StallStage::Narrow,
            Some(_) => StallStage::Stop,
        };
        Some((next, self.symptoms().last()?)).filter(|_| stage >= next)
    }
}
