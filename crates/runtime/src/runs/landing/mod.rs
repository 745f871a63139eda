//! Bringing a run's change into a source that may have moved since the run began.

mod apply;
mod rebase;
mod refusal;
mod sent;

use std::path::PathBuf;

use donegate_core::run::{Application, Input, SoundTree, State};
use donegate_core::settings::Settings;
use donegate_store::StoreError;
use donegate_workspace::{Base, ChangeSet, Merged, Turn};
use serde::{Deserialize, Serialize};

use super::{ExecutionError, Result, Runs, blocking};
pub use apply::{ApplyRequest, Landed};
pub use refusal::NotLanded;
pub use sent::SentChange;

/// What a run's log is to be told of an apply that is final.
#[derive(Serialize, Deserialize)]
struct Receipt {
    run: String,
    application: Application,
}

/// A run's change, as a change to the source as it is now.
struct Carried {
    now: Base,
    merged: Merged,
    /// Whether that makes exactly the run's own tree.
    is_own_tree: bool,
}

impl Runs {
    /// Waits for the right to land in `source`, and finishes a landing there that was cut off.
    async fn take_turn(&self, source: PathBuf) -> Result<Turn> {
        let workspaces = self.workspaces.clone();
        let turn = blocking(move || workspaces.take_turn(&source)).await??;
        let Some(note) = turn.receipt()? else { return Ok(turn) };
        let Receipt { run, application } = serde_json::from_str(&note).map_err(StoreError::from)?;
        match self.store.claim(&run).await {
            Ok(mut log) => {
                if log.state().tree_applied_to(&application.to) != Some(application.tree) {
                    log.commit([Input::Applied(application)]).await?;
                }
                log.close().await;
            }
            // It has been forgotten since.
            Err(StoreError::UnknownRun(_)) => {}
            Err(error) => return Err(error.into()),
        }
        turn.discard_receipt()?;
        Ok(turn)
    }

    /// Copies the source that `settings` name, and merges the run's change onto the copy. With
    /// `earlier`, that is the change, and not the one that the run has now.
    async fn carry_onto(
        &self,
        state: &State,
        earlier: Option<SoundTree>,
        settings: &Settings,
    ) -> Result<Carried> {
        let (runs, state, settings) = (self.clone(), state.clone(), settings.clone());
        blocking(move || -> Result<Carried> {
            let (captured, changes, applied) = match earlier {
                Some(it) => (it.base, ChangeSet::load(runs.workspaces.blobs(), it.tree)?, None),
                None => {
                    let (_, changes) = runs.files(&state)?;
                    let captured = state.files.captured.ok_or(ExecutionError::Missing("base"))?;
                    (captured, changes, state.tree_applied_to(&settings.repo.to_string_lossy()))
                }
            };
            let old = runs.workspaces.open(captured)?;
            let now = runs.workspaces.capture_for(&state.id, &settings)?;
            // What has landed is the ancestor of the merge, so it does not land again.
            let mut landed = match applied {
                Some(tree) => ChangeSet::load(old.blobs(), tree)?,
                None => ChangeSet::default(),
            };
            if now.lacks_part_of(&old, &landed)? {
                landed = ChangeSet::default();
            }
            let merged = now.merge(&old, &landed, &changes)?;
            let is_own_tree = now.has_same_tree(&merged.changes, &old, &changes);
            Ok(Carried { now, merged, is_own_tree })
        })
        .await?
    }

    /// Unpins what was copied for a finished run. `gc` frees whatever this leaves.
    pub(super) async fn release_if_finished(&self, state: &State) {
        if state.stop_reason().is_some() {
            let (workspaces, owner) = (self.workspaces.clone(), state.id.clone());
            let _ = blocking(move || workspaces.release(&owner)).await;
        }
    }
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into()).collect()
}
