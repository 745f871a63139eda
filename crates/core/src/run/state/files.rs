//! The run's files: its base, and what the agent has changed.

use std::collections::BTreeSet;

use crate::digest::Digest;
use crate::event::Event;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug, Default)]
pub struct Files {
    pub base: Option<Digest>,
    /// That base as it was copied, before any set-up command.
    pub captured: Option<Digest>,
    /// A base that also holds the agent's ignored files, saved at a suspension. The verifier never
    /// uses it.
    pub shelf: Option<Digest>,
    pub snapshot: Option<Snapshot>,
    pub(crate) changed: BTreeSet<String>,
    /// New source files that an ignore rule keeps out of the change set.
    pub ignored: Vec<String>,
}

impl Files {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Base { base } => (self.base, self.captured) = (Some(*base), Some(*base)),
            Event::Baseline { base, .. } => self.base = Some(*base),
            Event::Suspend { shelf } => self.shelf = *shelf,
            Event::RunFinish { .. } => self.shelf = None,
            Event::TreeChange(change) => {
                self.snapshot = Some(change.snapshot);
                self.ignored.clone_from(&change.ignored);
                self.changed.extend(change.changed.iter().cloned());
                change.restored.iter().for_each(|path| _ = self.changed.remove(path));
            }
            _ => {}
        }
    }
}
