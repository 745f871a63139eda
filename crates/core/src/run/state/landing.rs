//! Where the run's change has been applied, and how far a rebase has come.

use crate::digest::Digest;
use crate::event::{Acceptance, Application, Comparison, Event, MergeVerdict};

/// A tree with which the run once ended verified, or in need of review.
#[derive(Clone, Debug)]
pub struct SoundTree {
    /// As it was copied.
    pub base: Digest,
    pub tree: Digest,
    /// The base's commit, for a run that began at an address.
    pub revision: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Landing {
    /// Of trees on the present base, the latest last.
    pub(crate) applications: Vec<Application>,
    /// The files that the last rebase left in conflict, until a verdict refuses nothing.
    pub(crate) conflicts: Option<Vec<String>>,
    /// A rebase had no conflict, so its tree is judged before the agent is asked for anything.
    pub(crate) awaits_verdict: bool,
    /// The acceptance from before a rebase, for as long as no agent has touched the change.
    pub(crate) accepted_before: Option<Acceptance>,
    pub(crate) comparison: Comparison,
    /// The last one that the run has gone on from.
    pub(crate) sound: Option<SoundTree>,
    /// The last verdict on a merge, under the present settings.
    pub(crate) merge_verdict: Option<MergeVerdict>,
}

impl Landing {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Apply(application) => self.applications.push(application.clone()),
            Event::Comparison(comparison) => self.comparison = comparison.clone(),
            Event::MergeVerification(verdict) => self.merge_verdict = Some(verdict.clone()),
            Event::SettingsChange { .. } => self.merge_verdict = None,
            Event::Fork { .. } => {
                self.applications.clear();
                self.comparison = Comparison::default();
            }
            Event::Rebase { conflicts } => {
                self.applications.clear();
                self.awaits_verdict = conflicts.is_empty();
                self.conflicts = Some(conflicts.clone());
            }
            Event::Verification { verification, .. } => {
                self.awaits_verdict = false;
                self.conflicts = self.conflicts.take().filter(|_| verification.is_refusal());
            }
            Event::AttemptStart { .. } | Event::Message { .. } | Event::Accept(_) => {
                self.accepted_before = None;
            }
            _ => {}
        }
    }
}
