//! What a run does outside its sandbox: the steps of a risky action, and telling a person.

mod custom;
mod files;
mod notify;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_core::run::{Action, ActionKind, ActionStep, Commit, CommitEnding, Input, Presence};
use donegate_core::run::{Preview, State};
use donegate_host::process::{CommitLock, Deadline, deadline};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::delivery::Courier;
use crate::driver::{Bench, Facts};
use crate::runs::{Result, RunError};
use custom::Custom;
pub(crate) use notify::notify;

/// An effect on the world. A fault is text for a person, and never stops the run.
pub(crate) trait Act: Send + Sync + 'static {
    /// How long a commit may take.
    fn time_limit(&self) -> Duration;
    /// Changes nothing.
    fn preview(&self) -> impl Future<Output = Result<Preview, String>> + Send;
    fn commit(&self, lock: &CommitLock) -> impl Future<Output = Commit> + Send;
    fn check(&self) -> impl Future<Output = (Presence, String)> + Send;
    fn compensate(
        &self,
        _lock: &CommitLock,
    ) -> impl Future<Output = Result<String, String>> + Send {
        async { Err("Nothing can undo it.".into()) }
    }
}

pub(crate) fn start(
    bench: Arc<Bench>,
    state: &State,
    number: u32,
    step: ActionStep,
) -> Result<BoxFuture<'static, Result<Input>>> {
    let action = state.action(number).ok_or_else(|| RunError::lacks("such action"))?.clone();
    let facts = Facts::of(state).ok_or_else(|| RunError::lacks("base"))?;
    Ok(match &action.kind {
        ActionKind::Custom(name) => {
            let custom = Custom::new(&bench, &facts, name, &action)?;
            perform(custom, bench, facts, action, step, state.clock).boxed()
        }
        ActionKind::Delivery(delivery) => {
            let courier = Courier::new(&bench, &facts, state, *delivery, &action)?;
            perform(courier, bench, facts, action, step, state.clock).boxed()
        }
    })
}

async fn perform(
    act: impl Act,
    bench: Arc<Bench>,
    facts: Facts,
    action: Action,
    step: ActionStep,
    logged_at: SystemTime,
) -> Result<Input> {
    if bench.blobs().is_shared() {
        // From here on a fault is only text, so an outage must show now.
        bench.base(facts.base).await?;
    }
    let is_shared = bench.runs.store.database().is_shared();
    let deadline = is_shared.then(|| Deadline::new(logged_at, act.time_limit()));
    let may_run_elsewhere = is_shared && action.is_orphaned();
    let Action { number: action, key, .. } = action;
    let lock = CommitLock::wait_for(&bench.runs.home, &key, act.time_limit(), deadline);
    Ok(match step {
        ActionStep::Verify => {
            let verification = bench.verify(&facts).await?;
            Input::ActionVerified { action, tree: facts.snapshot.tree, verification }
        }
        ActionStep::Preview => Input::ActionPreviewed { action, preview: act.preview().await },
        ActionStep::Commit => {
            let commit = match lock.await {
                Ok(lock) => deadline::within(deadline, act.commit(&lock))
                    .await
                    .unwrap_or_else(|output| Commit { ending: CommitEnding::CutOff, output }),
                Err(output) => Commit { ending: CommitEnding::Failed, output },
            };
            Input::ActionCommitted { action, commit }
        }
        ActionStep::Check => {
            let (presence, detail) = match lock.await {
                Ok(_no_commit_runs_here) if may_run_elsewhere => {
                    deadline::recheck(act.time_limit(), || act.check()).await
                }
                Ok(_no_commit_runs) => act.check().await,
                Err(cause) => (Presence::Unknown, cause),
            };
            Input::ActionChecked { action, presence, detail }
        }
        ActionStep::Compensate => {
            let outcome = async { deadline::within(deadline, act.compensate(&lock.await?)).await? };
            Input::ActionCompensated { action, outcome: outcome.await }
        }
    })
}
