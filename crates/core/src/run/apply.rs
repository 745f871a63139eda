//! Folding the log. Nothing here decides, and nothing fails: every event has happened.

use std::sync::Arc;
use std::time::Duration;

use super::{Action, Event, Meter, Phase, Record, State, Subject, TreeChange, Worker};
use crate::agent::{Review, Role};
use crate::verdict::Verdict;

impl State {
    pub fn apply(&mut self, record: &Record) {
        self.keep_time(record);
        self.apply_to_run(&record.event);
        self.apply_to_attempt(&record.event);
        self.apply_to_requests(&record.event);
        self.apply_to_threads(&record.event);
        self.apply_to_gateway(&record.event);
        self.connections.apply(&record.event);
        if let Event::ActionStart { action, kind, arguments, call } = &record.event {
            let started = Action::new(self, *action, kind.clone(), arguments.clone(), *call);
            self.actions.push(started);
        }
        self.actions.iter_mut().for_each(|action| action.apply(&record.event));
    }

    fn keep_time(&mut self, record: &Record) {
        // Nobody was working in the gap before an event that can reach a run with no process.
        let from_outside =
            matches!(record.event, Event::Resume | Event::Fork { .. } | Event::Suspend { .. });
        if self.is_active() && !from_outside && !self.waits_for_person() {
            let passed = record.at.duration_since(self.clock).unwrap_or_default();
            self.meter(|meter| meter.time += passed.saturating_sub(record.paused));
        }
        self.seq = record.seq;
        self.clock = record.at;
        self.paused = Duration::ZERO;
    }

    fn apply_to_run(&mut self, event: &Event) {
        match event {
            Event::RunStart { worker, settings, .. } => {
                self.started_at = self.clock;
                self.worker = *worker;
                self.read_outside_text = settings.goal_is_outside_text;
                self.settings = Arc::new((**settings).clone());
            }
            Event::SettingsChange { settings } => {
                self.settings = Arc::new((**settings).clone());
                self.warned.clear();
                let in_review = matches!(self.phase, Phase::Diffing | Phase::Reviewing);
                if in_review && self.reviewer().is_none() {
                    self.threads.retain(|_, thread| thread.role != Role::Reviewer);
                    self.phase = Phase::Judged;
                }
            }
            Event::Resume => {
                // What a suspension put away is older than what a crash has lost since.
                self.shelf = self.shelf.filter(|_| self.suspended);
                self.suspended = false;
                self.follow_up_due = false;
                if self.finished.take().is_some() {
                    self.stop = None;
                    self.failed_models.clear();
                    self.verdicts_without_targets = 0;
                }
            }
            Event::Fork { from, .. } => {
                self.started_at = self.clock;
                self.forked_from = Some(from.clone());
                // Its settings may ask for more than the pass that it inherits, such as a review.
                if self.is_verified() {
                    self.phase = Phase::Verifying;
                }
            }
            Event::Message { text } => {
                self.messages.push(text.clone());
                self.message_unread = true;
                self.verdicts_without_targets = 0;
                self.follow_up_due |= self.finished.is_some();
                if self.finished.is_some() || self.is_verified() {
                    let attempts = u32::from(self.phase == Phase::Working);
                    self.allowance_meter = Meter { attempts, ..Meter::default() };
                    self.warned.clear();
                }
            }
            Event::Suspend { shelf } => {
                self.suspended = true;
                self.shelf = *shelf;
            }
            Event::Stop(stop) => {
                self.stop = Some(stop.clone());
                self.settled = false;
            }
            Event::RunFinish { remaining, .. } => {
                self.finished = Some(remaining.clone());
                self.shelf = None;
            }
            Event::BudgetWarning { budget } => {
                self.warned.insert(*budget);
            }
            _ => {}
        }
    }

    fn apply_to_attempt(&mut self, event: &Event) {
        match event {
            Event::Base { base } => {
                self.base = Some(*base);
                self.phase = Phase::Baselining;
            }
            Event::Baseline { base, baseline } => {
                self.base = Some(*base);
                self.baseline = Some(Arc::new((**baseline).clone()));
                let built_in = self.worker == Worker::BuiltIn;
                self.phase = if built_in { Phase::Surveying } else { Phase::Ready };
            }
            Event::Survey(survey) => {
                self.survey = survey.clone();
                self.phase = Phase::Ready;
            }
            Event::AttemptStart { attempt } => {
                self.attempts = *attempt;
                let failed = self.verification().is_some_and(|it| it.verdict != Verdict::Pass);
                self.failed_attempts += u32::from(failed);
                self.meter(|meter| meter.attempts += 1);
                self.message_unread = false;
                let nobody = self.worker == Worker::Nobody;
                self.phase = if nobody { Phase::Verifying } else { Phase::Working };
            }
            Event::Claim { summary, exit_code } => {
                self.claims_success = exit_code.unwrap_or(0) == 0;
                let last_line = || summary.trim_end().lines().next_back().map(Into::into);
                self.unstarted = matches!(exit_code, Some(126 | 127)).then(last_line).flatten();
                self.read_outside_text |= self.worker != Worker::BuiltIn && self.has_network();
                self.undone.clear();
                self.phase = Phase::Claimed;
            }
            Event::Refusal { call: None, reason } => self.undone.push(reason.clone()),
            Event::Settle if self.stop.is_some() => self.settled = true,
            Event::Settle => self.phase = Phase::Verifying,
            Event::TreeChange(change) => self.apply_tree_change(change),
            Event::Verification { tree, verification } => {
                let to_review = verification.verdict == Verdict::Pass && self.reviewer().is_some();
                self.phase = if to_review { Phase::Diffing } else { Phase::Judged };
                let lost = verification.has_lost_its_targets();
                self.verdicts_without_targets =
                    if lost { self.verdicts_without_targets + 1 } else { 0 };
                self.verification = Some((*tree, (**verification).clone()));
                self.review = None;
            }
            Event::Review(review) => self.apply_review(review),
            _ => {}
        }
    }

    fn apply_tree_change(&mut self, change: &TreeChange) {
        self.snapshot = Some(change.snapshot);
        self.ignored_files.clone_from(&change.ignored);
        self.changed_files.extend(change.changed.iter().cloned());
        for path in &change.restored {
            self.changed_files.remove(path);
        }
    }

    fn apply_review(&mut self, review: &Review) {
        if let Some((_, verification)) = &mut self.verification {
            review.weigh_on(verification);
        }
        self.review = Some(review.clone());
        self.phase = Phase::Judged;
    }

    fn apply_to_requests(&mut self, event: &Event) {
        match event {
            Event::RequestOpen(open) => {
                self.requests_made = open.request;
                self.requests.insert(open.request, open.clone());
            }
            Event::RequestNotify { request, .. } => {
                self.notified.insert(*request);
            }
            Event::RequestClose { request, resolution } => {
                let Some(open) = self.requests.remove(request) else { return };
                match open.subject {
                    Subject::Call(call) => self.resolve_call(call, open.kind, resolution),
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
