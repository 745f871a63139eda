//! Which step of `[deliver]` comes next.

use serde_json::json;

use super::Action;
use crate::event::{ActionKind, Event, OpenRequest, Presence, Resolution, Subject, Worker};
use crate::run::State;

impl State {
    /// Whether the agent's work is done and verified, so that only delivering it can be left.
    pub fn is_deliverable(&self) -> bool {
        self.may_finish_verified() && self.worker != Worker::Nobody
    }

    /// A failed step ends the delivery, until a person asks for delivery again.
    pub(in crate::run) fn next_delivery(&self) -> Option<Event> {
        let stands = |it: &Action| !it.superseded || it.delivers_to(&self.settings);
        for step in self.settings.deliver.steps() {
            let kind = ActionKind::Delivery(step);
            match self.actions.iter().rfind(|it| it.kind == kind && it.tree == self.tree()) {
                Some(it) if it.presence == Presence::Present && stands(it) => {}
                Some(it) if !it.superseded => break,
                _ => return Some(self.start_action(kind, json!({}), None)),
            }
        }
        None
    }

    /// A step can safely restart under a new key, because it recognises what its run already wrote.
    pub(in crate::run) fn withdraw_delivery(&self) -> impl Iterator<Item = Event> {
        let is_delivery = |open: &&OpenRequest| match open.subject {
            Subject::Action(number) => self.action(number).is_some_and(|it| it.call.is_none()),
            Subject::Call(_) => false,
        };
        let waiting = self.requests.open.values().filter(is_delivery).map(|open| open.request);
        waiting.map(|request| Event::RequestClose { request, resolution: Resolution::Withdrawn })
    }
}
