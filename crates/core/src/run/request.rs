//! Requests to a person.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::{Refused, State};
use crate::event::{Event, OpenRequest, RequestKind, Resolution, Subject};

#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// The unanswered requests, by number.
    pub open: BTreeMap<u32, OpenRequest>,
    made: u32,
    notified: BTreeSet<u32>,
}

impl Requests {
    pub(super) fn unnotified(&self) -> impl Iterator<Item = u32> {
        self.open.keys().copied().filter(|request| !self.notified.contains(request))
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::RequestOpen(open) => {
                self.made = open.request;
                self.open.insert(open.request, open.clone());
            }
            Event::RequestNotify { request, .. } => self.notified.extend([*request]),
            Event::RequestClose { request, .. } => drop(self.open.remove(request)),
            _ => {}
        }
    }
}

impl State {
    pub(crate) fn ask(&self, subject: Subject, kind: RequestKind, preview: String) -> Event {
        let request = self.requests.made + 1;
        Event::RequestOpen(OpenRequest { request, subject, kind, preview, expires_at: None })
    }

    /// A request's time runs from when it is logged, which may be long after the last event.
    pub(super) fn with_expiry(&self, mut event: Event, now: SystemTime) -> Event {
        if let Event::RequestOpen(open) = &mut event {
            let lifetime = self.settings.approvals.expire_after;
            open.expires_at = lifetime.and_then(|lifetime| now.checked_add(lifetime));
        }
        event
    }

    pub(super) fn may_resolve(
        &self,
        request: u32,
        resolution: &Resolution,
        now: SystemTime,
    ) -> Result<(), Refused> {
        let open = self.requests.open.get(&request).ok_or(Refused::NoSuchRequest)?;
        match (open.kind == RequestKind::Question, resolution) {
            _ if self.lifecycle.stop.is_some() => Err(Refused::Finished),
            _ if open.has_expired(now) => Err(Refused::Expired),
            (true, Resolution::Approved { .. }) => Err(Refused::NeedsAnswer),
            (false, Resolution::Answered { .. }) => Err(Refused::NeedsDecision),
            _ => Ok(()),
        }
    }

    pub(super) fn expire_request(&self, now: SystemTime) -> Option<Vec<Event>> {
        let request = self.requests.open.values().find(|open| open.has_expired(now))?.request;
        Some(vec![Event::RequestClose { request, resolution: Resolution::Expired }])
    }
}
