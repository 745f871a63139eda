//! The harness loop: attempt, verify, feed back, and try again until a pass or a limit.

use std::time::SystemTime;

use super::{Action, Phase, State};
use crate::event::{Event, Resolution, Stop, StopReason, Worker};
use crate::settings::EndsOn;
use crate::text::one_line;
use crate::usage::Gauge;
use crate::verdict::{Verdict, Verification};

impl State {
    /// The events that follow from the state alone, or `None` if it waits for an effect.
    pub(super) fn next(&self, now: SystemTime) -> Option<Vec<Event>> {
        if !self.is_active() {
            return None;
        }
        if let Some(stop) = &self.lifecycle.stop {
            return self.shut_down(stop);
        }
        if self.out_of_time_at().is_some_and(|deadline| deadline <= now) {
            let gauge = self.gauge(StopReason::Time);
            return Some(vec![Gauge { used: gauge.limit, ..gauge }.stop()]);
        }
        self.expire_request(now)
            .or_else(|| self.actions.iter().find_map(|action| action.next(self)))
            .or_else(|| self.agent.threads.values().find_map(|it| self.next_in_thread(it)))
            .or_else(|| match self.harness.phase {
                Phase::Ready if self.landing.awaits_verdict => Some(vec![Event::Settle]),
                Phase::Ready => Some(self.start_attempt()),
                Phase::Judged => self.after_verdict(self.verification()?),
                _ => None,
            })
    }

    fn after_verdict(&self, verification: &Verification) -> Option<Vec<Event>> {
        let stop = |reason: StopReason, message: &str| Some(vec![reason.event(message)]);
        if self.actions.iter().any(Action::is_open) {
            None
        } else if let Some(ending) = self.unverified_ending() {
            Some(vec![ending])
        } else if let Some(acceptance) = self.renewed_acceptance() {
            Some(vec![acceptance])
        } else if self.may_finish_verified() {
            let delivery = self.next_delivery().map(|start| vec![start]);
            delivery.or_else(|| stop(StopReason::Verified, "The verifier passed this tree."))
        } else if self.ends_in_review() {
            // Only a verified tree is delivered unasked.
            let delivery = self.next_delivery().filter(|_| self.lifecycle.delivery_asked);
            Some(vec![delivery.unwrap_or_else(|| self.stop_for_review(""))])
        } else if let Some(stop) = self.gateway.fatal_fault() {
            Some(vec![stop])
        } else if self.harness.verdicts_without_targets > 1 {
            // The agent has been told once, and has had an attempt to bring a test of its own.
            let message = "What failed at the start passes without any change, and the agent added \
                no test that fails. If there is still work to do, write a failing test for it.";
            stop(StopReason::NoProgress, message)
        } else if self.worker != Worker::Nobody {
            Some(self.start_attempt())
        } else if verification.verdict == Verdict::CouldNotRun {
            stop(StopReason::Error, "The tests could not run on the change.")
        } else {
            stop(StopReason::Rejected, "The change did not pass.")
        }
    }

    /// Whether a refusal of the tree would only be feedback, and so may rest on part of the suite.
    /// An agent that hands in the same tree again gets the whole.
    pub fn may_refuse_early(&self) -> bool {
        self.worker != Worker::Nobody
            && self.attempts() < self.attempt_limit()
            && self.judged_tree() != self.tree()
            && self.settings.loop_rules().ends_unverified.is_none()
    }

    /// Whether the run may finish as `verified`.
    pub(super) fn may_finish_verified(&self) -> bool {
        let may_verify = self.settings.loop_rules().ends_unverified.is_none();
        may_verify && self.is_verified() && !self.harness.message_unread
    }

    fn unverified_ending(&self) -> Option<Event> {
        let passed = self.is_verified();
        let ends = match self.settings.loop_rules().ends_unverified? {
            EndsOn::Pass => passed,
            EndsOn::ClaimOfSuccess => self.harness.claims_success,
            EndsOn::FirstVerdict => true,
        };
        // A provider's outage must stay an error, which no comparison counts.
        let waits = self.harness.message_unread || !passed && self.gateway.fatal_fault().is_some();
        let verdict = if passed { "passed" } else { "did not pass" };
        let why = "An ablation weakened this run, so it is never verified.";
        ((ends && !waits) || self.ends_in_review())
            .then(|| StopReason::Ablated.event(format!("The change {verdict}. {why}")))
    }

    fn start_attempt(&self) -> Vec<Event> {
        if let Some(gauge) = self.lacks(StopReason::Attempts, 1.0) {
            return vec![self.out_of_attempts(gauge)];
        }
        let mut events = vec![Event::AttemptStart { attempt: self.harness.attempts + 1 }];
        if self.worker == Worker::BuiltIn {
            events.extend(self.brief_main_thread());
        }
        events
    }

    fn shut_down(&self, stop: &Stop) -> Option<Vec<Event>> {
        if let Some(&request) = self.requests.open.keys().next() {
            return Some(vec![Event::RequestClose { request, resolution: Resolution::Withdrawn }]);
        }
        let ended = self.actions.iter().find_map(|it| it.next(self).or_else(|| it.cancel()));
        let mut cut_off = ended.unwrap_or_else(|| self.cut_off_threads(stop));
        cut_off.extend(self.gateway.abandon());
        if !cut_off.is_empty() {
            return Some(cut_off);
        }
        let done = self.lifecycle.settled && !self.actions.iter().any(Action::is_in_doubt);
        let finish = || Event::RunFinish { stop_reason: stop.reason, remaining: self.remaining() };
        done.then(|| vec![self.review_instead_of(stop).unwrap_or_else(finish)])
    }

    /// What is left to do, as far as the evidence shows.
    pub(super) fn remaining(&self) -> Vec<String> {
        let mut left = Vec::from_iter(self.actions.iter().filter_map(|it| it.remaining_work(self)));
        if (self.is_verified() || self.is_accepted()) && !self.harness.message_unread {
            return left;
        }
        let open_steps = self.agent.plan.iter().filter(|step| step.is_open());
        left.extend(open_steps.map(|step| format!("Planned: {}", step.title)));
        left.extend(self.verification().into_iter().flat_map(Verification::remaining));
        if self.harness.phase != Phase::Judged {
            let goal = one_line(&self.settings.goal, 200);
            left.push(match self.files.changed.is_empty() {
                true if goal.is_empty() => "Nothing has been judged yet.".into(),
                true => format!("Nothing has been changed toward the goal: {goal}"),
                false => "The change as it stands has no verdict.".into(),
            });
        } else if self.harness.message_unread {
            left.push("The last message has not been acted on.".into());
        }
        left.extend(self.harness.missing_program.iter().map(|line| {
            let line = one_line(line, 300);
            format!("The agent could not start a program. Try it with `donegate exec`: {line}")
        }));
        left.extend(self.tree_before_failed_rebase().map(|_| {
            format!(
                "The rebase has not passed. The tree from before it is kept: `donegate rebase {0}` \
                 tries again from that, and `donegate rebase {0} --undo` goes back to it.",
                self.id
            )
        }));
        left.extend(self.connections.advice().chain(self.gateway.advice()));
        left
    }
}
