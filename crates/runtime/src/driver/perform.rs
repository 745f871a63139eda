//! From an effect to the work that performs it.

use std::sync::Arc;

use donegate_core::run::{Effect, Input, State, Steering, Waiting, Worker};
use donegate_verify::VerifyError;
use donegate_workspace::ChangeSet;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::command_agent::{self, Brief};
use super::{Bench, Facts, first_change, survey};
use crate::runs::{Result, RunError, blocking};
use crate::{actions, api, tools};

/// Takes what the work needs from the state now, so that the state can move on meanwhile.
pub(super) fn start(
    bench: Arc<Bench>,
    state: &State,
    effect: Effect,
) -> Result<BoxFuture<'static, Result<Input>>> {
    let known = Facts::of(state);
    let facts = || known.clone().ok_or_else(|| RunError::lacks("base"));
    Ok(match effect {
        Effect::Capture => capture(bench).boxed(),
        Effect::Baseline => baseline(bench, facts()?).boxed(),
        Effect::Survey => survey::gather(bench, facts()?).boxed(),
        Effect::RunAgent { .. } if state.worker == Worker::Program => {
            api::attempt(bench, facts()?, Brief::of(state)).boxed()
        }
        Effect::RunAgent { .. } => command_agent::run(bench, facts()?, Brief::of(state)).boxed(),
        Effect::CallModel { thread, .. } => {
            let (call, request) =
                state.request(thread).ok_or_else(|| RunError::lacks("model call"))?;
            let call = call.clone();
            async move { bench.provider.answer(call, request).await }.boxed()
        }
        Effect::RunTool(call) => tools::Call::of(bench, facts()?, state, call)?.perform().boxed(),
        Effect::Settle => {
            let is_claimed = !state.is_stopping();
            async move { Ok(Input::Settled(bench.settle(known, is_claimed).await?)) }.boxed()
        }
        Effect::Verify => verify(bench, facts()?).boxed(),
        Effect::Diff => diff(bench, facts()?).boxed(),
        Effect::Park => park(bench, facts()?, state.waiting_on()).boxed(),
        Effect::Action { action, step } => actions::start(bench, state, action, step)?,
        Effect::Notify { request } => actions::notify(bench, state, request).boxed(),
    })
}

async fn capture(bench: Arc<Bench>) -> Result<Input> {
    let shared = bench.clone();
    let (base, change) = blocking(move || {
        let Bench { id, runs, settings, .. } = &*shared;
        let base = runs.workspaces.first_base(id, settings)?;
        first_change(&base, &ChangeSet::default()).map(|change| (base, change))
    })
    .await?;
    let captured = Input::Captured { base: base.id(), change };
    // A carried base is not pinned yet, and may not even be on this machine.
    if !bench.blobs().is_shared() {
        bench.remember(base).await;
    }
    Ok(captured)
}

async fn baseline(bench: Arc<Bench>, facts: Facts) -> Result<Input> {
    let base = bench.base(facts.base).await?;
    let (base, mut baseline) =
        match bench.verifier.baseline(&base, &|it| bench.show_progress(it)).await {
            Err(error @ (VerifyError::Unusable { .. } | VerifyError::SetUp { .. })) => {
                let advice = base.advice_on_left_out(&error.to_string());
                return Err(match advice.is_empty() {
                    true => error.into(),
                    false => RunError::LeftOut { source: Box::new(error), advice },
                });
            }
            outcome => outcome?,
        };
    // A test may skip itself for want of a file.
    if baseline.exit_code != Some(0) || baseline.tests.skipped > 0 {
        baseline.warnings.extend(base.advice_on_left_out(&baseline.briefing()));
    }
    let baselined = Input::Baselined { base: base.id(), baseline: Box::new(baseline) };
    let (workspaces, owner, prepared) =
        (bench.runs.workspaces.clone(), bench.id.clone(), base.clone());
    blocking(move || workspaces.share(&owner, &prepared)).await?;
    bench.remember(base).await;
    Ok(baselined)
}

async fn verify(bench: Arc<Bench>, facts: Facts) -> Result<Input> {
    Ok(Input::Verified { tree: facts.snapshot.tree, verification: bench.verify(&facts).await? })
}

async fn diff(bench: Arc<Bench>, facts: Facts) -> Result<Input> {
    let (base, tree) = (bench.base(facts.base).await?, bench.tree(&facts)?);
    let mut patch = Vec::new();
    let patch = blocking(move || base.diff(&tree, &mut patch).map(|()| patch)).await?;
    Ok(Input::Diffed { diff: String::from_utf8_lossy(&patch).into_owned() })
}

/// Asks in place if someone is there, and otherwise puts the workspace away.
async fn park(bench: Arc<Bench>, facts: Facts, waiting: Vec<Waiting>) -> Result<Input> {
    if let Some((asker, first)) = bench.options.asker.as_ref().zip(waiting.into_iter().next())
        && let Some((_, request)) = Waiting::parse_id(&first.id)
        && let Some(resolution) = asker(first.clone()).await
    {
        return Ok(Input::Steer(Steering::Resolve { request, resolution }));
    }
    let mut shelf = facts.shelf;
    let settled = bench.settle(Some(facts), false).await?;
    if let Some(desk) = bench.desk_in_use().await {
        shelf = Some(desk.workspace.shelve().await?);
    }
    Ok(Input::Parked { settled, shelf })
}
