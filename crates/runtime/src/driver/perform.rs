//! From an effect to the work that performs it.

use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::run::{Effect, Input, Settled, State, Steering, Waiting, Worker};
use donegate_verify::VerifyError;
use donegate_workspace::ChangeSet;
use futures::FutureExt;

use super::{Executor, agent, survey};
use crate::actions;
use crate::execution::{
    Checkpoint, ExecutionError, Result, RunConfig, RunFiles, Work, blocking, first_change, patch_of,
};
use crate::tools::Invocation;

/// Takes what the work needs from the state now, so that the state can move on meanwhile.
pub(super) fn start(executor: Arc<Executor>, state: &State, effect: Effect) -> Result<Work> {
    let (at, files) = (Checkpoint::of(state), executor.files.clone());
    Ok(match effect {
        Effect::Capture => capture(files, executor.options.base).boxed(),
        Effect::Baseline => baseline(files, at?, state.worker == Worker::Nobody).boxed(),
        Effect::Survey => survey::gather(executor, at?).boxed(),
        Effect::RunAgent { .. } => agent::start(executor, at?, state),
        Effect::CallModel { thread, .. } => {
            let (call, request) =
                state.request(thread).ok_or(ExecutionError::Missing("model call"))?;
            let call = call.clone();
            async move { executor.provider.answer(call, request).await }.boxed()
        }
        Effect::RunTool(call) => {
            Invocation::of(executor.tools.clone(), state, call)?.perform().boxed()
        }
        Effect::Settle => settle(executor, at.ok(), !state.is_stopping()).boxed(),
        Effect::Verify => verify(files, at?, state.may_refuse_early()).boxed(),
        Effect::Diff => diff(files, at?).boxed(),
        Effect::Park => park(executor, at?, state.waiting_on()).boxed(),
        Effect::Action { action, step } => actions::start(files, state, action, step)?,
        Effect::Notify { request } => {
            actions::notify(executor.config.clone(), state, request).boxed()
        }
    })
}

async fn capture(files: Arc<RunFiles>, given: Option<Digest>) -> Result<Input> {
    let config = files.config.clone();
    let (base, change) = blocking(move || {
        let RunConfig { id, workspaces, settings, .. } = &*config;
        let base = match given {
            Some(given) => {
                let base = workspaces.revive_for(id, &workspaces.open(given)?, settings)?;
                workspaces.share(id, &base)?;
                base
            }
            None => workspaces.first_base(id, settings)?,
        };
        first_change(&base, &ChangeSet::default()).map(|change| (base, change))
    })
    .await??;
    let captured = Input::Captured { base: base.id(), change };
    // With an object store, the base is not pinned yet, and may not even be on this machine.
    if !files.config.workspaces.blobs().is_shared() {
        files.cache(base).await;
    }
    Ok(captured)
}

async fn baseline(files: Arc<RunFiles>, at: Checkpoint, has_change: bool) -> Result<Input> {
    let base = files.base(at.base).await?;
    let change = if has_change { Some(files.changes(&at)?) } else { None };
    let taken = files.verifier.baseline_for(&base, change.as_ref(), &files.progress).await;
    let (base, mut baseline) = match taken {
        Err(
            error @ (VerifyError::Unusable { .. }
            | VerifyError::SetUp { .. }
            | VerifyError::Check { .. }),
        ) => {
            let advice = base.advice_on_left_out(&error.to_string());
            return Err(match advice.is_empty() {
                true => error.into(),
                false => ExecutionError::LeftOut { source: Box::new(error), advice },
            });
        }
        outcome => outcome?,
    };
    // A test may skip itself for want of a file.
    if baseline.exit_code != Some(0) || baseline.tests.skipped > 0 {
        baseline.warnings.extend(base.advice_on_left_out(&baseline.briefing()));
    }
    let baselined = Input::Baselined { base: base.id(), baseline: Box::new(baseline) };
    let (config, prepared) = (files.config.clone(), base.clone());
    blocking(move || config.workspaces.share(&config.id, &prepared)).await??;
    files.cache(base).await;
    Ok(baselined)
}

/// A run that stops before its base is captured has nothing to save.
async fn settle(executor: Arc<Executor>, at: Option<Checkpoint>, claimed: bool) -> Result<Input> {
    let Some(at) = at else { return Ok(Input::Settled(Settled::default())) };
    Ok(Input::Settled(executor.workspace.settle(&at, claimed).await?))
}

async fn verify(files: Arc<RunFiles>, at: Checkpoint, targets_first: bool) -> Result<Input> {
    let verification = files.judge(&at, targets_first).await?;
    Ok(Input::Verified { tree: at.snapshot.tree, verification })
}

async fn diff(files: Arc<RunFiles>, at: Checkpoint) -> Result<Input> {
    let (base, changes) = (files.base(at.base).await?, files.changes(&at)?);
    let patch = blocking(move || patch_of(&base, &changes)).await??;
    Ok(Input::Diffed { diff: String::from_utf8_lossy(&patch).into_owned() })
}

/// Asks a person who is present. Otherwise saves the workspace, so that the run can suspend.
async fn park(executor: Arc<Executor>, at: Checkpoint, waiting: Vec<Waiting>) -> Result<Input> {
    if let Some((asker, first)) = executor.options.asker.as_ref().zip(waiting.into_iter().next())
        && let Some((_, request)) = Waiting::parse_id(&first.id)
        && let Some(resolution) = asker(first.clone()).await
    {
        return Ok(Input::Steer(Steering::Resolve { request, resolution }));
    }
    let mut shelf = at.shelf;
    let settled = executor.workspace.settle(&at, false).await?;
    if let Some(workspace) = executor.workspace.running().await {
        shelf = Some(workspace.inner.shelve().await?);
    }
    Ok(Input::Parked { settled, shelf })
}
