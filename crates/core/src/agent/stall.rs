//! Noticing that a thread gets nowhere.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::{Role, Thread, ToolOutput};
use crate::digest::Digest;
use crate::run::{Event, State, StopReason};

/// How many of the last calls are compared.
const WINDOW: usize = 20;
/// Calls that may change nothing while no step of the plan moves.
const PLAN_PATIENCE: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StallStage {
    Replan,
    Narrow,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Symptom {
    SameCall,
    SameError,
    Reverted,
    PlanStandsStill,
}

#[derive(Clone, Debug)]
struct Seen {
    call: Digest,
    gist: Option<Digest>,
    is_error: bool,
    tree: Option<Digest>,
    symptom: Option<Symptom>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Watch {
    recent: VecDeque<Seen>,
    idle_under_plan: u32,
    /// The last stage that the model was told of.
    pub(super) stage: Option<StallStage>,
}

impl Watch {
    pub(super) fn observe(
        &mut self,
        call: &Call,
        output: &ToolOutput,
        tree: Option<Digest>,
        planned: bool,
    ) {
        if output.live {
            return;
        }
        // One rule can refuse many different tries, and a refusal does not end a run.
        let is_error = output.is_error && !call.refused;
        let mut seen =
            Seen { call: call.signature(), gist: output.gist, is_error, tree, symptom: None };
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

    fn symptom(&self, now: &Seen, new_tree: bool) -> Option<Symptom> {
        let same_result = || self.recent.iter().filter(|earlier| earlier.gist == now.gist);
        let same_call = |earlier: &Seen| earlier.call == now.call && earlier.tree == now.tree;
        // No pattern knows every way to print a timing, so a failure that is at once repeated
        // counts whatever it prints.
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
            (self.idle_under_plan > PLAN_PATIENCE).then_some(Symptom::PlanStandsStill)
        }
    }

    fn symptoms(&self) -> impl Iterator<Item = Symptom> {
        self.recent.iter().filter_map(|seen| seen.symptom)
    }

    /// A stage that has been reached and not yet acted on.
    fn due(&self) -> Option<(StallStage, Symptom)> {
        let stage = match self.symptoms().count() {
            0..3 => return None,
            3..6 => StallStage::Replan,
            6..9 => StallStage::Narrow,
            _ => StallStage::Stop,
        };
        // Each stage gets its turn, even if one reply held many calls.
        let next = match self.stage {
            None => StallStage::Replan,
            Some(StallStage::Replan) => StallStage::Narrow,
            Some(_) => StallStage::Stop,
        };
        Some((next, self.symptoms().last()?)).filter(|_| stage >= next)
    }
}

impl State {
    pub(super) fn after_stall(&self, thread: &Thread) -> Option<Vec<Event>> {
        const SOURCE: &str = "the stall check";
        if thread.notices.iter().any(|notice| notice.source == SOURCE) {
            return None;
        }
        let (stage, symptom) = thread.watch.due()?;
        let symptom = match symptom {
            Symptom::SameCall => "the same calls keep giving the same results",
            Symptom::SameError => "the same error keeps coming back",
            Symptom::Reverted => "edits keep being undone",
            Symptom::PlanStandsStill => "the plan stands still",
        };
        let tell = |advice| vec![thread.tell(SOURCE, format!("No progress: {symptom}. {advice}"))];
        let then = match (stage, &thread.role) {
            (StallStage::Stop, _) => {
                self.fail(thread, StopReason::NoProgress, format!("No progress: {symptom}."))
            }
            (StallStage::Replan, Role::Main) => {
                tell("Make a new plan with update_plan, and try another way.")
            }
            (StallStage::Narrow, Role::Main) => tell(
                "Narrow your scope to one small thing that you can check. If this goes on, the run stops.",
            ),
            _ => tell("Try another way, or report what you have."),
        };
        let stall = Event::Stall { thread: thread.id, stage, symptom: symptom.into() };
        Some([stall].into_iter().chain(then).collect())
    }
}

/// A digest of `text` without its durations, times of day and addresses.
pub(super) fn gist(text: &str) -> Digest {
    const VARYING: &str = r"(?-u)[0-9]+(\.[0-9]+)? ?(ns|us|ms|s|secs?|seconds?)\b|[0-9]+:[0-9]{2}(:[0-9]{2})?[.,][0-9]+|[0-9]{2}:[0-9]{2}:[0-9]{2}|0x[0-9a-f]{6,}|(duration_ms|real|user|sys):?\s+[0-9][0-9.ms]*";
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(VARYING).expect("the pattern is valid"));
    Digest::of(PATTERN.replace_all(text, "#").as_bytes())
}
