//! Which step of `[deliver]` comes next.

use serde_json::json;

use super::Action;
use crate::event::{ActionKind, Event, OpenRequest, Presence, Resolution, Subject};
use crate::run::State;
use crate::settings::Delivery;

impl State {
    /// Whether an agent's work is done and not refused, so that only delivering it can be left.
    pub fn is_deliverable(&self) -> bool {
        let in_review =
            self.ends_in_review() && self.settings.loop_rules().ends_unverified.is_none();
        (self.may_finish_verified() || in_review) && self.is_agents_work()
    }

    /// Until a person accepts it, a change that needs review may only become a draft merge request.
    pub fn may_deliver_to(&self, step: Delivery) -> bool {
        step == Delivery::MergeRequest || self.is_verified() || self.is_accepted()
    }

    /// A failed step ends the delivery, until a person asks for delivery again.
    pub(in crate::run) fn next_delivery(&self) -> Option<Event> {
        let stands = |it: &Action| !it.superseded || it.delivers_to(&self.settings);
        for step in self.settings.deliver.steps().into_iter().filter(|it| self.may_deliver_to(*it))
        {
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
