//! Which step of `[deliver]` comes next.

use serde_json::json;

use super::{Action, ActionKind, Presence};
use crate::run::{Event, OpenRequest, Resolution, State, Subject, Worker};

impl State {
    /// Whether the agent's work is done and verified, so that only delivering it can be left.
    pub fn is_deliverable(&self) -> bool {
        self.is_deserving() && self.worker != Worker::Nobody
    }

    /// One step that fails ends the delivery, until a person asks for it anew.
    pub(in crate::run) fn next_delivery(&self) -> Option<Event> {
        for step in self.settings.deliver.steps() {
            let kind = ActionKind::Delivery(step);
            match self.actions.iter().rfind(|it| it.kind == kind && it.tree == self.tree()) {
                Some(earlier) if earlier.has_delivered_for(self) => {}
                Some(earlier) if !earlier.superseded => break,
                _ => return Some(self.start_action(kind, json!({}), None)),
            }
        }
        None
    }

    /// Each step can safely start over under a new key, because it recognises its run's work.
    pub(in crate::run) fn withdraw_delivery(&self) -> impl Iterator<Item = Event> {
        let is_delivery = |open: &&OpenRequest| match open.subject {
            Subject::Action(number) => self.action(number).is_some_and(|it| it.call.is_none()),
            Subject::Call(_) => false,
        };
        let waiting = self.requests.values().filter(is_delivery).map(|open| open.request);
        waiting.map(|request| Event::RequestClose { request, resolution: Resolution::Withdrawn })
    }
}

impl Action {
    fn has_delivered_for(&self, state: &State) -> bool {
        let (then, now) = (&self.settings.deliver, &state.settings.deliver);
        let same_place = (&then.remote, &then.branch) == (&now.remote, &now.branch);
        self.presence == Presence::Present && (same_place || !self.superseded)
    }
}
