//! The agent loop: run the last reply's calls, check the limits, and ask the model again.

use crate::agent::{ModelCall, Purpose, Role, ThreadId};
use crate::conversation::{FaultKind, ModelFault};
use crate::event::{Event, StallStage, StopReason};
use crate::run::{Phase, State};
use crate::thread::{Symptom, Thread};
use crate::usage::Gauge;

/// How many replies without a runnable call end a thread, if no usable one comes between.
const MAX_UNUSABLE: u32 = 6;
/// Fewer, since the cause is usually the server, which the model cannot mend.
const MAX_CALLS_AS_TEXT: u32 = 3;
const CALLS_AS_TEXT: &str = "The model writes its tool calls as text, and its server does not \
    parse them. Start llama.cpp with `--jinja`, or vLLM with `--enable-auto-tool-choice` and the \
    model's `--tool-call-parser`. Elsewhere, choose a model whose chat template supports tools.";
/// Context overflows in a row, each after a stronger compaction.
const MAX_OVERFLOWS: u32 = 4;
/// The part of a budget after which the model is told to narrow its scope.
const NEARLY_SPENT: f64 = 0.8;

impl State {
    pub(crate) fn next_in_thread(&self, thread: &Thread) -> Option<Vec<Event>> {
        if thread.calling.is_some() {
            return None;
        } else if !thread.calls.is_empty() {
            return self.next_among_calls(thread);
        } else if thread.role == Role::Main && self.harness.phase != Phase::Working {
            return None;
        }
        (self.after_error(thread))
            .or_else(|| self.after_stall(thread))
            .or_else(|| self.warn_of_budget(thread))
            .or_else(|| self.enforce_share(thread))
            .or_else(|| self.compact_if_full(thread))
            .or_else(|| Some(self.ask_model(thread, Purpose::Work)))
    }

    fn after_error(&self, thread: &Thread) -> Option<Vec<Event>> {
        let errors = &thread.errors;
        if errors.calls_as_text >= MAX_CALLS_AS_TEXT {
            return Some(self.fail(thread, StopReason::NoProgress, CALLS_AS_TEXT.into()));
        }
        if errors.unusable_replies >= MAX_UNUSABLE {
            let mut why = format!("The model gave {MAX_UNUSABLE} unusable replies in a row.");
            if let Some(reason) = &errors.withheld_for {
                why += &format!(" The provider withheld the last: {reason}.");
            }
            return Some(self.fail(thread, StopReason::NoProgress, why));
        }
        let fault = errors.fault.as_ref()?;
        let fallback = self.fall_back(thread);
        let is_fatal = match fault.kind {
            FaultKind::Overflow => errors.overflows >= MAX_OVERFLOWS,
            kind if kind.is_transient() => {
                // An address that has never answered is more likely wrong than down.
                let is_unknown = kind == FaultKind::Unreachable
                    && !self.agent.windows.contains_key(&errors.model);
                let is_brief = is_unknown || fallback.is_some();
                errors.faults > self.settings.agent.retries
                    || (is_brief && errors.faults > ModelFault::FEW_RETRIES)
                    || self.lacks(StopReason::Time, thread.delay().as_secs_f64()).is_some()
            }
            _ => true,
        };
        is_fatal.then(|| vec![fallback.unwrap_or_else(|| thread.stop_for(fault))])
    }

    fn fall_back(&self, thread: &Thread) -> Option<Event> {
        let from = thread.errors.model.as_str();
        let to = self.models_for(&thread.role, Purpose::Work).find(|other| *other != from)?;
        Some(Event::ModelFallback { thread: thread.id, from: from.into(), to: to.into() })
    }

    fn warn_of_budget(&self, thread: &Thread) -> Option<Vec<Event>> {
        use StopReason::{CostUsd, Steps, Time, Tokens, ToolCalls};
        let warned = &self.spending.warned;
        let unwarned = |it: &StopReason| thread.id == ThreadId::MAIN && !warned.contains(it);
        let budgets = [Steps, Time, Tokens, CostUsd, ToolCalls].into_iter().filter(unwarned);
        let mut gauges = budgets.map(|budget| self.gauge(budget));
        let gauge = gauges.find(|gauge| gauge.left() > 0.0 && self.is_nearly_spent(*gauge))?;
        let text = format!(
            "The budget is nearly spent: {} used. Narrow your scope to the smallest change that \
             meets the goal, then call finish.",
            gauge.describe()
        );
        Some(vec![Event::BudgetWarning { budget: gauge.budget }, thread.tell("the budget", text)])
    }

    /// A few large calls can jump from well under the threshold to the limit, so size counts too.
    fn is_nearly_spent(&self, gauge: Gauge) -> bool {
        let per_step = gauge.used / f64::from(self.spending.current.steps.max(1));
        let by_size = matches!(gauge.budget, StopReason::Tokens | StopReason::CostUsd);
        gauge.used >= gauge.limit * NEARLY_SPENT || (by_size && gauge.left() < 3.0 * per_step)
    }

    /// Calls the model, unless a budget cannot pay for it.
    pub(crate) fn ask_model(&self, thread: &Thread, purpose: Purpose) -> Vec<Event> {
        let call = ModelCall {
            thread: thread.id,
            step: self.spending.total.steps + 1,
            model: self.model_for(&thread.role, purpose).into(),
            purpose,
            delay: thread.delay(),
        };
        match self.cannot_afford(self.estimate(thread, &call)) {
            Some(gauge) => vec![gauge.stop()],
            None => vec![Event::ModelCall(call)],
        }
    }

    /// Ends a thread that cannot go on. Only a sub-agent fails without ending the run.
    pub(super) fn fail(&self, thread: &Thread, reason: StopReason, why: String) -> Vec<Event> {
        match thread.role {
            Role::Main => vec![reason.event(why)],
            Role::Reviewer => vec![StopReason::Error.event(format!("There is no review. {why}"))],
            Role::Researcher(_) | Role::Helper(_) => thread.abort(&why),
        }
    }

    fn after_stall(&self, thread: &Thread) -> Option<Vec<Event>> {
        const SOURCE: &str = "the stall check";
        if thread.notices.iter().any(|notice| notice.source == SOURCE) {
            return None;
        }
        let (stage, symptom) = thread.stalls.due()?;
        let symptom = match symptom {
            Symptom::SameCall => "the same calls keep giving the same results",
            Symptom::SameError => "the same error keeps coming back",
            Symptom::Reverted => "edits keep being undone",
            Symptom::PlanUnchanged => "the plan stands still",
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
