//! From an input to the events that it causes.

use std::time::{Duration, SystemTime};

use super::{Input, Phase, Refused, Settled, State, Steering};
use crate::agent::CallRef;
use crate::context::Piece;
use crate::event::{Event, Record, Stop, StopReason, Worker};
use crate::settings::Settings;

impl State {
    /// Notes time in which the run's process was asleep or stopped. The next record carries it.
    pub fn note_pause(&mut self, time: Duration) {
        self.paused += time;
    }

    /// Applies an input and every event that follows from it. The caller must store the records, in
    /// one transaction, before anything acts on the new state.
    pub fn advance(&mut self, input: Input, now: SystemTime) -> Vec<Record> {
        let mut records = Vec::new();
        let mut events = self.decide(input, now);
        loop {
            for event in events {
                let event = self.with_expiry(event, now);
                let record = Record { seq: self.seq + 1, at: now, paused: self.paused, event };
                self.apply(&record);
                records.push(record);
            }
            match self.next(now) {
                Some(following) => events = following,
                None => return records,
            }
        }
    }

    fn decide(&self, input: Input, now: SystemTime) -> Vec<Event> {
        match input {
            Input::Start { version, worker, settings } => {
                let release = settings.release.as_ref().map(|release| release.id.clone());
                vec![Event::RunStart { version, release, worker, settings }]
            }
            Input::Resume { settings } => self.resume(settings),
            Input::Amend { settings } => vec![Event::SettingsChange { settings }],
            Input::Deliver { settings } => {
                let resumed = self.resume(settings).into_iter();
                resumed.chain([Event::Deliver]).chain(self.withdraw_delivery()).collect()
            }
            Input::Forked { from, step, settings, steering } => {
                let steered = steering.into_iter().flat_map(|steering| self.steer(steering));
                let forked = [Event::Fork { from, step }].into_iter();
                forked.chain(self.resume(settings)).chain(steered).collect()
            }
            Input::Rebase { settings, base, change, conflicts } => {
                [self.resume(settings), self.rebase(base, change, conflicts)].concat()
            }
            Input::MergeVerified(verdict) => vec![Event::MergeVerification(verdict)],
            Input::Applied(application) => vec![Event::Apply(application)],
            Input::Compared(comparison) => vec![Event::Comparison(comparison)],
            Input::Recheck(recheck) => vec![Event::Recheck(recheck)],
            Input::Accept { by } => Vec::from_iter(self.accept(by)),
            Input::Steer(steering) if self.may_steer(&steering, now).is_ok() => {
                self.steer(steering)
            }
            Input::Steer(_) | Input::Tick => Vec::new(),
            Input::Broke { message } => self.broke(message),
            Input::Operation { description, refusal } => {
                let refusal = refusal.map(|reason| Event::Refusal { call: None, reason });
                [Event::Operation { description }].into_iter().chain(refusal).collect()
            }
            Input::Connection(connection) => Vec::from_iter(self.connections.event(connection)),
            Input::GatewayAsked { model, prompt } => {
                Vec::from_iter(self.gateway_asked(model, prompt))
            }
            Input::GatewayAnswered { step, tokens, fault } => {
                Vec::from_iter(self.gateway_answered(step, tokens, fault))
            }
            Input::GatewayRefused { reason } => Vec::from_iter(self.gateway.refuse(reason)),

            Input::Captured { base, change } => {
                vec![Event::Base { base }, Event::TreeChange(change)]
            }
            Input::Baselined { base, baseline } => vec![Event::Baseline { base, baseline }],
            Input::Surveyed(survey) => vec![Event::Survey(survey)],
            Input::AgentExited { summary, gave_up: true, .. } => vec![Stop::gave_up(&summary)],
            Input::AgentExited { summary, exit_code, .. } => {
                vec![Event::Claim { summary, exit_code }]
            }
            Input::ModelAnswered { thread, tokens, reply } => {
                self.model_answered(thread, tokens, reply)
            }
            Input::ToolEnded { call, output, settled, rules } => {
                self.tool_ended(call, output, settled, rules)
            }
            Input::Settled(settled) => settled.events(None).chain([Event::Settle]).collect(),
            Input::Verified { tree, verification } => {
                vec![Event::Verification { tree, verification: self.with_criteria(verification) }]
            }
            Input::Diffed { diff } => vec![self.start_reviewer(&diff)],
            Input::Notified { request, error } => vec![Event::RequestNotify { request, error }],
            Input::Parked { settled, shelf } => {
                settled.events(None).chain([Event::Suspend { shelf }]).collect()
            }

            Input::ActionVerified { action, tree, verification } => {
                self.action(action).map_or_else(Vec::new, |it| it.verified(tree, &verification))
            }
            Input::ActionPreviewed { action, preview } => {
                self.action(action).map_or_else(Vec::new, |it| it.previewed(self, preview))
            }
            Input::ActionCommitted { action, commit } => {
                vec![Event::ActionCommitEnd { action, commit }]
            }
            Input::ActionChecked { action, presence, detail } => {
                self.action(action).map_or_else(Vec::new, |it| it.checked(self, presence, detail))
            }
            Input::ActionCompensated { action, outcome } => {
                self.action(action).map_or_else(Vec::new, |it| it.compensated(self, outcome))
            }
        }
    }

    /// Whether the run can take this now. Steering that it cannot take is ignored.
    pub fn may_steer(&self, steering: &Steering, now: SystemTime) -> Result<(), Refused> {
        match steering {
            Steering::Cancel { .. } | Steering::Halt { .. } if self.lifecycle.stop.is_some() => {
                Err(Refused::Finished)
            }
            Steering::Message { .. } if self.worker == Worker::Nobody => Err(Refused::NoAgent),
            Steering::Resolve { request, resolution } => {
                self.may_resolve(*request, resolution, now)
            }
            Steering::Cancel { .. } | Steering::Halt { .. } | Steering::Message { .. } => Ok(()),
        }
    }

    fn steer(&self, steering: Steering) -> Vec<Event> {
        let stop_with = |stop| {
            let wake = self.lifecycle.suspended.then(|| self.resume(None));
            wake.into_iter().flatten().chain([stop]).collect()
        };
        match steering {
            Steering::Cancel { by } => {
                let by = by.map(|name| format!(" by {name}")).unwrap_or_default();
                stop_with(StopReason::Cancelled.event(format!("The run was cancelled{by}.")))
            }
            Steering::Halt { reason } => stop_with(StopReason::Error.event(reason)),
            Steering::Message { text, by } => {
                let piece = Piece::person(&text);
                let mut events = vec![Event::Message { text, by }];
                events.extend(self.tell_main_thread(piece));
                events.extend(self.withdraw_delivery());
                events
            }
            Steering::Resolve { request, resolution } => {
                vec![Event::RequestClose { request, resolution }]
            }
        }
    }

    /// Closes the effects that the last process left unfinished.
    fn resume(&self, settings: Option<Box<Settings>>) -> Vec<Event> {
        let mut events = vec![Event::Resume];
        events.extend(self.recover_threads());
        events.extend(self.gateway.abandon());
        events.extend(settings.map(|settings| Event::SettingsChange { settings }));
        events.extend(self.actions.iter().filter_map(|action| action.recover()));
        events
    }

    fn broke(&self, message: String) -> Vec<Event> {
        match &self.lifecycle.stop {
            None => vec![StopReason::Error.event(message)],
            // The run is already stopping, so it keeps the last saved tree.
            Some(stop)
                if stop.reason == StopReason::Error || self.harness.phase == Phase::Judged =>
            {
                vec![Event::Settle]
            }
            Some(stop) => {
                let message =
                    format!("{} Its last changes were not saved: {message}", stop.message);
                vec![stop.reason.event(message), Event::Settle]
            }
        }
    }
}

impl Settled {
    pub(crate) fn events(self, call: Option<CallRef>) -> impl Iterator<Item = Event> {
        let refusals = self.refusals.into_iter().map(move |reason| Event::Refusal { call, reason });
        refusals.chain(self.change.map(Event::TreeChange))
    }
}
