//! Starting the agent's workspace at first use, and saving what has changed in it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use donegate_core::run::{Settled, TreeChange};
use donegate_core::snapshot::Snapshot;
use donegate_workspace::{Base, ChangeSet, Saved, Workspace, WorkspaceFactory};
use tokio::sync::Mutex;

use super::{AgentWorkspace, Checkpoint, ExecutionError, Result, RunFiles};
use crate::survey::{self, UserSkills};

const MAX_NAMED: usize = 20;

pub(crate) struct LazyWorkspace {
    pub files: Arc<RunFiles>,
    pub factory: WorkspaceFactory,
    /// Written into each new sandbox.
    pub skills: UserSkills,
    pub current: Mutex<Option<Arc<AgentWorkspace>>>,
}

impl LazyWorkspace {
    /// The running workspace, or else a new one with the files of `at`.
    pub(crate) async fn open(&self, at: &Checkpoint) -> Result<Arc<AgentWorkspace>> {
        let workspace = self.open_idle(at).await?;
        // The baseline has shown that they can start, so a failure is the agent's to find and mend.
        workspace.inner.start_services().await?;
        Ok(workspace)
    }

    async fn open_idle(&self, at: &Checkpoint) -> Result<Arc<AgentWorkspace>> {
        let mut current = self.current.lock().await;
        if let Some(workspace) = &*current {
            return Ok(workspace.clone());
        }
        let base = self.files.base(at.base).await?;
        let workspace = self.factory.for_agent(&base, at.shelf, Some(&at.snapshot)).await?;
        for (path, file) in self.skills.files() {
            let failed = |error| ExecutionError::Agent(format!("cannot write its skills: {error}"));
            workspace.sandbox().write(&path, &file.content).await.map_err(failed)?;
            workspace.sandbox().set_executable(&path, file.executable).await.map_err(failed)?;
        }
        let workspace = AgentWorkspace::new(workspace, &self.files.config.settings).await?;
        Ok(current.insert(Arc::new(workspace)).clone())
    }

    pub(crate) async fn running(&self) -> Option<Arc<AgentWorkspace>> {
        self.current.lock().await.clone()
    }

    pub(crate) async fn close(&self) {
        self.current.lock().await.take();
    }

    pub(crate) async fn save(&self, at: &Checkpoint) -> Result<Settled> {
        self.settled(self.open_idle(at).await?.inner.snapshot().await?, at)
    }

    /// Ends the agent's processes, so that no file can change any more, and saves the tree. One that
    /// `is_claimed` as done goes to the verifier, and so gets the user's uncommitted work back.
    pub(crate) async fn settle(&self, at: &Checkpoint, is_claimed: bool) -> Result<Settled> {
        let blobs = self.files.config.workspaces.blobs();
        let workspace = match self.running().await {
            Some(workspace) => workspace,
            None if is_claimed && Workspace::needs_recovery(blobs, &at.snapshot)? => {
                self.open_idle(at).await?
            }
            None => return Ok(Settled::default()),
        };
        workspace.inner.end_processes().await?;
        match is_claimed {
            true => self.settled(workspace.inner.final_snapshot().await?, at),
            false => self.save(at).await,
        }
    }

    fn settled(&self, saved: Saved, at: &Checkpoint) -> Result<Settled> {
        // Ignored files that were restored after a suspension no longer look new to a snapshot.
        let kept = at.ignored_files.iter().filter(|_| at.shelf.is_some()).map(PathBuf::from);
        let ignored = sources_among(kept.chain(saved.ignored));
        let change = match saved.snapshot == at.snapshot && ignored == at.ignored_files {
            true => None,
            false => {
                let change = between(&self.files.changes(at)?, &saved.tree, saved.snapshot);
                Some(TreeChange { ignored, ..change })
            }
        };
        Ok(Settled { change, refusals: saved.reverted })
    }
}

/// The ignored files that look like source, and that a person would expect in the patch.
pub(crate) fn sources_among(files: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let names = files.into_iter().map(|path| path.to_string_lossy().into_owned());
    let sources = BTreeSet::from_iter(names.filter(|name| survey::is_written_by_hand(name)));
    sources.into_iter().take(MAX_NAMED).collect()
}

/// The tree that a run starts with.
pub(crate) fn first_change(base: &Base, changes: &ChangeSet) -> Result<TreeChange> {
    let snapshot = Snapshot { tree: changes.save(base.blobs())?, git: None };
    Ok(between(&ChangeSet::default(), changes, snapshot))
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
