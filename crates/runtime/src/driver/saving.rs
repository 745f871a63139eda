//! Saving the agent's workspace, and saying what has changed since it was last saved.

use donegate_core::run::{Settled, TreeChange};
use donegate_core::snapshot::Snapshot;

use super::{Bench, Desk, Facts};
use crate::runs::Result;
use crate::workspace::{Base, Tree};

impl Bench {
    pub(crate) async fn save(&self, desk: &Desk, facts: &Facts) -> Result<Settled> {
        let saved = desk.room.snapshot().await?;
        let change = match saved.snapshot == facts.snapshot {
            true => None,
            false => Some(between(&self.tree(facts)?, &saved.tree, saved.snapshot)),
        };
        Ok(Settled { change, refusals: saved.reverted })
    }

    /// Ends the agent's processes first, so that the saved tree is the last word.
    pub(super) async fn settle(&self, facts: Option<Facts>) -> Result<Settled> {
        let Some((desk, facts)) = self.desk_in_use().await.zip(facts) else {
            return Ok(Settled::default());
        };
        desk.sandbox().end_processes().await?;
        self.save(&desk, &facts).await
    }
}

/// The tree that a run starts with.
pub(crate) fn first_change(base: &Base, tree: &Tree) -> Result<TreeChange> {
    Ok(between(&Tree::default(), tree, Snapshot { tree: tree.save(base.blobs())?, git: None }))
}

fn between(before: &Tree, after: &Tree, snapshot: Snapshot) -> TreeChange {
    let changed = after.changes().filter(|(path, change)| before.get(path) != Some(change));
    let restored = before.changes().filter(|(path, _)| after.get(path).is_none());
    TreeChange {
        snapshot,
        changed: changed.map(|(path, _)| path.to_string_lossy().into()).collect(),
        restored: restored.map(|(path, _)| path.to_string_lossy().into()).collect(),
    }
}
