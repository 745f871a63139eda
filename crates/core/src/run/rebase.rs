//! Moving a run onto a newer base. It keeps its log, and so its id and its conversation.

use super::{Action, SoundTree, State};
use crate::context::{Piece, PieceKind};
use crate::digest::Digest;
use crate::event::{Acceptance, Event, MergeVerdict, TreeChange};
use crate::usage::Meter;

/// Ends the name under which a rebase leaves the run's version of a file that takes no markers.
pub const CONFLICT_SUFFIX: &str = ".donegate-conflict";
const MAX_NAMED: usize = 50;

impl State {
    /// Whether the run has finished, or waits only for its delivery.
    pub fn may_rebase(&self) -> bool {
        let rests =
            self.stop_reason().is_some() || (self.lifecycle.suspended && self.is_deliverable());
        rests && !self.actions.iter().any(Action::is_in_doubt)
    }

    /// The tree that was last applied to this folder, if one on the present base was.
    pub fn tree_applied_to(&self, folder: &str) -> Option<Digest> {
        self.landing.applications.iter().rfind(|it| it.to == folder).map(|it| it.tree)
    }

    pub fn merge_verdict(&self) -> Option<&MergeVerdict> {
        self.landing.merge_verdict.as_ref()
    }

    /// What the run had before it was rebased, which it can go back to.
    pub fn tree_before_rebase(&self) -> Option<&SoundTree> {
        self.landing.sound.as_ref().filter(|it| Some(it.base) != self.files.captured)
    }

    /// The same, as long as the rebase has given no tree that could land.
    pub fn tree_before_failed_rebase(&self) -> Option<&SoundTree> {
        self.tree_before_rebase().filter(|_| !self.is_verified() && !self.needs_review())
    }

    /// Folds the resume with which a rebase begins, before its settings and its base are replaced.
    pub(super) fn remember_sound_tree(&mut self) {
        let rests = self.lifecycle.finished.is_some() || self.lifecycle.suspended;
        let is_sound = rests && (self.is_verified() || self.needs_review());
        if let Some((base, tree)) = self.files.captured.zip(self.tree()).filter(|_| is_sound) {
            let revision = self.settings.revision.clone();
            self.landing.sound = Some(SoundTree { base, tree, revision });
        }
    }

    pub(super) fn is_applied(&self) -> bool {
        self.landing.applications.iter().any(|it| Some(it.tree) == self.tree())
    }

    pub(super) fn rebase(
        &self,
        base: Digest,
        change: TreeChange,
        conflicts: Vec<String>,
    ) -> Vec<Event> {
        // A delivery that was under way, approved or not, was of the tree that is now replaced.
        let mut events = Vec::from_iter(self.withdraw_delivery());
        events.extend(self.actions.iter().filter_map(Action::cancel).flatten());
        let notice = self.tell_main_thread(notice(&conflicts));
        events.extend([
            Event::Rebase { conflicts },
            Event::Base { base },
            Event::TreeChange(change),
        ]);
        events.extend(notice);
        events
    }

    /// Folds a rebase. The change may keep its digest on the new base, so no verdict may stay.
    pub(super) fn leave_base(&mut self) {
        let accepted = self.harness.acceptance.take();
        self.landing.accepted_before = accepted.or(self.landing.accepted_before.take());
        (self.harness.verification, self.harness.review) = (None, None);
        self.harness.undone.clear();
        self.harness.verdicts_without_targets = 0;
        self.files.changed.clear();
        self.files.shelf = None;
        self.agent.threads.values_mut().for_each(|thread| thread.known_files.clear());
        self.spending.current = Meter::default();
        self.spending.warned.clear();
    }

    /// An acceptance outlasts a rebase that no agent had a hand in, if no new item is found.
    pub(super) fn renewed_acceptance(&self) -> Option<Event> {
        let before = self.landing.accepted_before.as_ref()?;
        let (tree, verification) = self.harness.verification.as_ref()?;
        (self.needs_review() && before.covers(verification)).then(|| {
            let (tree, items) = (tree.to_string(), verification.findings.clone());
            Event::Accept(Acceptance { by: before.by.clone(), tree, items })
        })
    }

    pub(super) fn rebase_notice(&self) -> Option<Piece> {
        self.landing.conflicts.as_deref().map(notice)
    }
}

fn notice(conflicts: &[String]) -> Piece {
    let mut text = "# The repository has moved\nYour change has been merged onto the repository \
        as it is now, and is in the files. Make it work there, and keep what others have done \
        meanwhile. Read a file again before you edit it."
        .to_owned();
    if !conflicts.is_empty() {
        text += &format!(
            "\nThe files below are in conflict. In a text file, each conflict lies between a \
             `<<<<<<<` and a `>>>>>>>` line, and shows the repository's lines, the original ones \
             and yours. A side that deleted the file is empty. Any other file is as the \
             repository has it, and your version is beside it, with `{CONFLICT_SUFFIX}` in its \
             path. Resolve each conflict, and leave no marker and no such file."
        );
        text.extend(conflicts.iter().take(MAX_NAMED).map(|file| format!("\n- {file:?}")));
        if conflicts.len() > MAX_NAMED {
            text += &format!("\n- and {} more", conflicts.len() - MAX_NAMED);
        }
    }
    Piece::new(PieceKind::Notice, "the rebase", text)
}
