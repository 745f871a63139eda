//! The agent loop: run the last reply's calls, check the limits, and ask the model again.

use std::time::Duration;

use super::{ModelCall, Purpose, Role, Thread, ThreadId};
use crate::context::Piece;
use crate::conversation::{FaultKind, ModelFault};
use crate::run::{Event, Gauge, Phase, State, StopReason};

/// Replies from which nothing could run, with no call between them that could.
const MOST_UNUSABLE: u32 = 6;
/// Overflows in a row, each after a harder compaction.
const MOST_OVERFLOWS: u32 = 4;
/// The part of a budget after which the model is told to narrow its scope.
const NEARLY_SPENT: f64 = 0.8;

impl State {
    pub(crate) fn next_in_threads(&self) -> Option<Vec<Event>> {
        self.threads.values().find_map(|thread| self.next_in(thread))
    }

    fn next_in(&self, thread: &Thread) -> Option<Vec<Event>> {
        if thread.calling.is_some() {
            return None;
        } else if !thread.calls.is_empty() {
            return self.next_among_calls(thread);
        } else if thread.role == Role::Main && self.phase != Phase::Working {
            return None;
        }
        let step = (self.after_setback(thread))
            .or_else(|| self.after_stall(thread))
            .or_else(|| self.warn_of_budget(thread))
            .or_else(|| self.hold_to_share(thread))
            .or_else(|| self.make_room(thread))
            .unwrap_or_else(|| self.ask_model(thread, Purpose::Work));
        Some(step)
    }

    fn after_setback(&self, thread: &Thread) -> Option<Vec<Event>> {
        let setbacks = &thread.setbacks;
        if setbacks.unusable_replies >= MOST_UNUSABLE {
            let mut why = format!("The model gave {MOST_UNUSABLE} unusable replies in a row.");
            if let Some(reason) = &setbacks.withheld_for {
                why += &format!(" The provider withheld the last: {reason}.");
            }
            return Some(self.fail(thread, StopReason::NoProgress, why));
        }
        let fault = setbacks.fault.as_ref()?;
        let fallback = self.fall_back(thread);
        let hopeless = match fault.kind {
            FaultKind::Overflow => setbacks.overflows >= MOST_OVERFLOWS,
            kind if kind.is_transient() => {
                // An address that has never answered is more likely wrong than down.
                let is_unknown =
                    kind == FaultKind::Unreachable && !self.windows.contains_key(&setbacks.model);
                let is_brief = is_unknown || fallback.is_some();
                setbacks.faults > self.settings.agent.retries
                    || (is_brief && setbacks.faults > ModelFault::FEW_RETRIES)
                    || self.lacks(StopReason::Time, thread.delay().as_secs_f64()).is_some()
            }
            _ => true,
        };
        hopeless.then(|| vec![fallback.unwrap_or_else(|| thread.give_up(fault))])
    }

    fn fall_back(&self, thread: &Thread) -> Option<Event> {
        let from = thread.setbacks.model.as_str();
        let to = self.models_for(&thread.role, Purpose::Work).find(|other| *other != from)?;
        Some(Event::ModelFallback { thread: thread.id, from: from.into(), to: to.into() })
    }

    fn warn_of_budget(&self, thread: &Thread) -> Option<Vec<Event>> {
        use StopReason::{CostUsd, Steps, Time, Tokens, ToolCalls};
        let unwarned = [Steps, Time, Tokens, CostUsd, ToolCalls].into_iter();
        let gauge = (unwarned
            .filter(|it| thread.id == ThreadId::MAIN && !self.warned.contains(it)))
        .map(|budget| self.gauge(budget))
        .find(|gauge| gauge.left() > 0.0 && self.is_nearly_spent(*gauge))?;
        let text = format!(
            "The budget is nearly spent: {} used. Narrow your scope to the smallest change that \
             meets the goal, then call finish.",
            gauge.describe()
        );
        Some(vec![Event::BudgetWarning { budget: gauge.budget }, thread.tell("the budget", text)])
    }

    /// A few large calls can pass from well under the mark to the limit, so those count too.
    fn is_nearly_spent(&self, gauge: Gauge) -> bool {
        let per_step = gauge.used / f64::from(self.spent().steps.max(1));
        let by_size = matches!(gauge.budget, StopReason::Tokens | StopReason::CostUsd);
        gauge.used >= gauge.limit * NEARLY_SPENT || (by_size && gauge.left() < 3.0 * per_step)
    }

    /// Calls the model, unless a budget cannot pay for it.
    pub(crate) fn ask_model(&self, thread: &Thread, purpose: Purpose) -> Vec<Event> {
        let call = ModelCall {
            thread: thread.id,
            step: self.total_meter.steps + 1,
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
            Role::Researcher(_) | Role::Helper(_) => thread.break_off(&why),
        }
    }
}

impl Thread {
    fn delay(&self) -> Duration {
        let fault = self.setbacks.fault.as_ref();
        fault.map_or(Duration::ZERO, |fault| fault.pause(self.setbacks.faults))
    }

    fn give_up(&self, fault: &ModelFault) -> Event {
        let advice = match fault.kind {
            FaultKind::Overflow => {
                "\nEven the goal, the rules and the tools do not fit. Shorten them, or use a larger window."
            }
            _ => "",
        };
        let model = &self.setbacks.model;
        StopReason::Error.event(format!("The model `{model}` failed: {fault}{advice}"))
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.setbacks.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Overflow)
    }

    /// A notice in the harness's own words.
    pub(super) fn tell(&self, source: &str, text: impl AsRef<str>) -> Event {
        Event::Notice { thread: self.id, piece: Piece::notice(source, text.as_ref()) }
    }
}
