//! Saving the agent's workspace, and saying what has changed since it was last saved.

use std::collections::BTreeSet;
use std::path::PathBuf;

use donegate_core::run::{Settled, TreeChange};
use donegate_core::snapshot::Snapshot;
use donegate_workspace::{Base, ChangeSet, Saved, Workspace};

use super::{Bench, Desk, Facts};
use crate::runs::Result;
use crate::survey;

const MOST_NAMED: usize = 20;

impl Bench {
    pub(crate) async fn save(&self, desk: &Desk, facts: &Facts) -> Result<Settled> {
        self.settled(desk.workspace.snapshot().await?, facts)
    }

    /// Ends the agent's processes first, so that the saved tree is the last word. A tree that
    /// `is_claimed` as done goes to the verifier, and so gets the user's uncommitted work back.
    pub(super) async fn settle(&self, facts: Option<Facts>, is_claimed: bool) -> Result<Settled> {
        let Some(facts) = facts else { return Ok(Settled::default()) };
        let desk = match self.desk_in_use().await {
            Some(desk) => desk,
            None if is_claimed && Workspace::needs_recovery(self.blobs(), &facts.snapshot)? => {
                self.desk(&facts).await?
            }
            None => return Ok(Settled::default()),
        };
        desk.sandbox().end_processes().await?;
        match is_claimed {
            true => self.settled(desk.workspace.final_snapshot().await?, &facts),
            false => self.save(&desk, &facts).await,
        }
    }

    fn settled(&self, saved: Saved, facts: &Facts) -> Result<Settled> {
        // Files that were kept over a suspension no longer look new.
        let kept = facts.ignored_files.iter().filter(|_| facts.shelf.is_some()).map(PathBuf::from);
        let ignored = sources_among(kept.chain(saved.ignored));
        let change = match saved.snapshot == facts.snapshot && ignored == facts.ignored_files {
            true => None,
            false => {
                let change = between(&self.tree(facts)?, &saved.tree, saved.snapshot);
                Some(TreeChange { ignored, ..change })
            }
        };
        Ok(Settled { change, refusals: saved.reverted })
    }
}

/// Those of some ignored files that a person would miss from a change.
pub(crate) fn sources_among(files: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let names = files.into_iter().map(|path| path.to_string_lossy().into_owned());
    let sources = BTreeSet::from_iter(names.filter(|name| survey::is_written_by_hand(name)));
    sources.into_iter().take(MOST_NAMED).collect()
}

/// The tree that a run starts with.
pub(crate) fn first_change(base: &Base, tree: &ChangeSet) -> Result<TreeChange> {
    Ok(between(&ChangeSet::default(), tree, Snapshot { tree: tree.save(base.blobs())?, git: None }))
}

fn between(before: &ChangeSet, after: &ChangeSet, snapshot: Snapshot) -> TreeChange {
    let changed = after.changes().filter(|(path, change)| before.get(path) != Some(change));
    let restored = before.changes().filter(|(path, _)| after.get(path).is_none());
    TreeChange {
        snapshot,
        changed: changed.map(|(path, _)| path.to_string_lossy().into()).collect(),
        restored: restored.map(|(path, _)| path.to_string_lossy().into()).collect(),
        ignored: Vec::new(),
    }
}
