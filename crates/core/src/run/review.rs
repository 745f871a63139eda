//! The third verdict: a run that ends with items for a person, who may accept them.

use super::{Phase, State};
use crate::event::{Acceptance, Event, Stop, StopReason, Worker};
use crate::verdict::{Finding, Verdict, Verification, count};

impl State {
    /// Whether the verdict on exactly this tree is `review`, and the reviewer has had its turn.
    pub fn needs_review(&self) -> bool {
        self.harness.phase == Phase::Judged && self.verdict_on_tree() == Some(Verdict::Review)
    }

    /// Whether no further attempt is worth making. The agent hears of review items once, and only
    /// if it could do something about one.
    pub(super) fn ends_in_review(&self) -> bool {
        self.needs_review()
            && !self.harness.message_unread
            && (self.worker == Worker::Nobody
                || self.harness.heard_of_review
                || !self.verification().is_some_and(Verification::has_advice)
                || self.lacks(StopReason::Attempts, 1.0).is_some())
    }

    pub(super) fn stop_for_review(&self, preface: &str) -> Event {
        let items = count(self.verification().map_or(0, |it| it.findings.len()), "item");
        let message =
            format!("{preface}Nothing is known to be wrong. A person must judge {items}.");
        StopReason::NeedsReview.event(message)
    }

    /// An agent that stops, after hearing of the items, without changing the tree has not made its
    /// work any worse.
    pub(super) fn review_instead_of(&self, stop: &Stop) -> Option<Event> {
        let is_own = matches!(stop.reason, StopReason::GaveUp | StopReason::NoProgress);
        let is_reviewing = matches!(self.harness.phase, Phase::Diffing | Phase::Reviewing);
        let stands = (is_own || stop.reason.is_budget())
            && self.harness.heard_of_review
            && !is_reviewing
            && self.verdict_on_tree() == Some(Verdict::Review)
            && self.settings.loop_rules().ends_unverified.is_none();
        stands.then(|| self.stop_for_review(&format!("{} ", stop.message)))
    }

    /// With no reviewer, each criterion is an item for a person.
    pub(super) fn with_criteria(&self, mut verification: Box<Verification>) -> Box<Verification> {
        if self.settings.reviewer().is_none() && !verification.is_refusal() {
            for criterion in &self.settings.criteria {
                verification.add(Finding::unchecked(criterion, "No model has checked it."));
            }
        }
        verification
    }

    pub fn may_accept(&self) -> bool {
        self.stop_reason() == Some(StopReason::NeedsReview)
            && self.ends_in_review()
            && self.harness.acceptance.is_none()
    }

    pub(super) fn accept(&self, by: String) -> Option<Event> {
        let (tree, verification) = self.harness.verification.as_ref()?;
        let (tree, items) = (tree.to_string(), verification.findings.clone());
        self.may_accept().then_some(Event::Accept(Acceptance { by, tree, items }))
    }

    pub fn is_accepted(&self) -> bool {
        self.needs_review() && self.harness.acceptance.is_some()
    }
}
