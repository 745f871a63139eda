//! Folding the log. Nothing here decides, and nothing fails: every event has happened.

use std::sync::Arc;
use std::time::Duration;

use crate::agent::{Access, Role};
use crate::context::PieceKind;
use crate::event::{Event, Record, Subject, Worker};
use crate::run::{Action, Phase, State};
use crate::thread::CallState;
use crate::usage::Meter;

impl State {
    pub fn apply(&mut self, record: &Record) {
        let event = &record.event;
        self.keep_time(record);
        self.apply_across_parts(event);
        self.lifecycle.apply(record);
        self.files.apply(event);
        self.harness.apply(event, self.worker, &self.settings);
        self.agent.apply(event, self.tree());
        self.requests.apply(event);
        self.actions.iter_mut().for_each(|action| action.apply(event));
        self.landing.apply(event);
        self.spending.apply(event);
        self.gateway.apply(event);
        self.connections.apply(event);
    }

    fn keep_time(&mut self, record: &Record) {
        // These events can reach a run that has no process, so the gap before them is not work.
        let from_outside = matches!(
            record.event,
            Event::Resume | Event::Fork { .. } | Event::Suspend { .. } | Event::Apply(_)
        );
        if self.is_active() && !from_outside && !self.waits_for_person() {
            let passed = record.at.duration_since(self.clock).unwrap_or_default();
            let worked = passed.saturating_sub(record.paused);
            self.spending.total.time += worked;
            self.spending.current.time += worked;
        }
        (self.seq, self.clock, self.paused) = (record.seq, record.at, Duration::ZERO);
    }

    /// The changes to one part that depend on another. They read the state from before the event.
    fn apply_across_parts(&mut self, event: &Event) {
        let (phase, finished) = (self.harness.phase, self.lifecycle.finished.is_some());
        match event {
            Event::RunStart { worker, settings, .. } => {
                (self.worker, self.read_outside_text) = (*worker, settings.goal_is_outside_text);
                self.settings = Arc::new((**settings).clone());
            }
            Event::SettingsChange { settings } => {
                self.settings = Arc::new((**settings).clone());
                let in_review = matches!(phase, Phase::Diffing | Phase::Reviewing);
                if in_review && settings.reviewer().is_none() {
                    self.agent.threads.retain(|_, thread| thread.role != Role::Reviewer);
                    // A new verdict lists the criteria that the reviewer will now not check.
                    self.harness.phase =
                        if settings.criteria.is_empty() { Phase::Judged } else { Phase::Verifying };
                }
            }
            Event::Resume => {
                self.remember_sound_tree();
                // After a crash, the shelf of an earlier suspension is out of date.
                self.files.shelf = self.files.shelf.filter(|_| self.lifecycle.suspended);
                if finished {
                    self.agent.failed_models.clear();
                    self.harness.verdicts_without_targets = 0;
                }
            }
            // A fork's settings may ask for more than the pass that it inherits, such as a review.
            Event::Fork { .. } if self.is_verified() || self.needs_review() => {
                self.harness.phase = Phase::Verifying;
            }
            Event::Rebase { .. } => self.leave_base(),
            Event::Settle if self.lifecycle.stop.is_none() => self.harness.phase = Phase::Verifying,
            Event::Message { .. } if finished || self.is_verified() || self.ends_in_review() => {
                let attempts = u32::from(phase == Phase::Working);
                self.spending.current = Meter { attempts, ..Meter::default() };
                self.spending.warned.clear();
            }
            Event::Claim { .. } => {
                self.read_outside_text |= self.worker != Worker::BuiltIn && self.has_network();
            }
            Event::ToolResult { call, .. } => {
                self.read_outside_text |= self.agent.open_call(*call).is_some_and(|call| {
                    let outside = call.access == Some(Access::Lookup) || self.reaches_out(call);
                    call.stage == CallState::Running && outside
                });
            }
            Event::Notice { piece, .. } if piece.kind == PieceKind::Restart => {
                self.agent.ran_commands &= self.files.shelf.is_some();
            }
            Event::ThreadFinish { thread } if phase == Phase::Reviewing => {
                let thread = self.agent.threads.get(thread);
                if thread.is_some_and(|it| it.role == Role::Reviewer) {
                    self.harness.phase = Phase::Diffing;
                }
            }
            Event::ActionStart { action, kind, arguments, call } => {
                let started = Action::new(self, *action, kind.clone(), arguments.clone(), *call);
                self.actions.push(started);
            }
            Event::RequestClose { request, resolution } => {
                let Some(open) = self.requests.open.get(request) else { return };
                match open.subject {
                    Subject::Call(call) => self.agent.resolve_call(call, open.kind, resolution),
                    Subject::Action(number) => {
                        let waiting = self.actions.iter_mut().find(|it| it.number == number);
                        waiting.into_iter().for_each(|it| it.resolve(open.kind, resolution));
                    }
                }
            }
            _ => {}
        }
    }
}
