//! What a run does outside its sandbox: the steps of a risky action, and telling a person.

mod custom;
mod delivery;
mod files;
mod notify;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_core::run::{Action, ActionKind, ActionStep, Commit, CommitEnding, Input, Presence};
use donegate_core::run::{Preview, State};
use donegate_host::process::{CommitLock, Deadline, deadline};
use futures::FutureExt;

use crate::delivery::DeliveryStep;
use crate::execution::{ActionContext, Checkpoint, ExecutionError, Result, RunFiles, Work};
use custom::Custom;
pub(crate) use notify::notify;

/// An effect outside the sandbox. Its errors are text for a person, and never stop the run.
pub(crate) trait ExternalAction: Send + Sync + 'static {
    /// How long a commit may take.
    fn time_limit(&self) -> Duration;
    /// Changes nothing.
    fn preview(&self) -> impl Future<Output = Result<Preview, String>> + Send;
    fn commit(&self, lock: &CommitLock) -> impl Future<Output = Commit> + Send;
    fn check(&self) -> impl Future<Output = (Presence, String)> + Send;
    fn compensate(&self, _: &CommitLock) -> impl Future<Output = Result<String, String>> + Send {
        async { Err("Nothing can undo it.".into()) }
    }
}

pub(crate) fn start(
    files: Arc<RunFiles>,
    state: &State,
    number: u32,
    step: ActionStep,
) -> Result<Work> {
    let action = state.action(number).ok_or(ExecutionError::Missing("such action"))?;
    let at = Checkpoint::of(state)?;
    let (config, changes, action) = (files.config.clone(), files.changes(&at)?, action.clone());
    let context = ActionContext { config, action: action.clone(), base: at.base, changes };
    Ok(match action.kind.clone() {
        ActionKind::Custom(name) => {
            perform(Custom::new(context, &name)?, files, at, action, step, state.clock).boxed()
        }
        ActionKind::Delivery(to) => {
            let delivery = DeliveryStep::new(context, files.clone(), state, to);
            perform(delivery, files, at, action, step, state.clock).boxed()
        }
    })
}

async fn perform(
    external: impl ExternalAction,
    files: Arc<RunFiles>,
    at: Checkpoint,
    action: Action,
    step: ActionStep,
    logged_at: SystemTime,
) -> Result<Input> {
    if files.config.workspaces.blobs().is_shared() {
        // Later errors become text, so an object store outage has to surface here to be retried.
        files.base(at.base).await?;
    }
    let is_shared = files.config.has_shared_database;
    let deadline = is_shared.then(|| Deadline::new(logged_at, external.time_limit()));
    let may_run_elsewhere = is_shared && action.is_orphaned();
    let Action { number: action, key, .. } = action;
    let lock = CommitLock::wait_for(&files.config.home, &key, external.time_limit(), deadline);
    Ok(match step {
        ActionStep::Verify => {
            let verification = files.verify(&at).await?;
            Input::ActionVerified { action, tree: at.snapshot.tree, verification }
        }
        ActionStep::Preview => Input::ActionPreviewed { action, preview: external.preview().await },
        ActionStep::Commit => {
            let commit = match lock.await {
                Ok(lock) => deadline::within(deadline, external.commit(&lock))
                    .await
                    .unwrap_or_else(|output| Commit { ending: CommitEnding::CutOff, output }),
                Err(output) => Commit { ending: CommitEnding::Failed, output },
            };
            Input::ActionCommitted { action, commit }
        }
        ActionStep::Check => {
            let (presence, detail) = match lock.await {
                Ok(_no_commit_runs_here) if may_run_elsewhere => {
                    deadline::recheck(external.time_limit(), || external.check()).await
                }
                Ok(_no_commit_runs) => external.check().await,
                Err(cause) => (Presence::Unknown, cause),
            };
            Input::ActionChecked { action, presence, detail }
        }
        ActionStep::Compensate => {
            let outcome =
                async { deadline::within(deadline, external.compensate(&lock.await?)).await? };
            Input::ActionCompensated { action, outcome: outcome.await }
        }
    })
}
