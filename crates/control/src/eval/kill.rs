//! Losing a run's driver in the middle of its work, and the two ways to go on from there.

use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::run::{Event, Record, State, StopReason};
use donegate_runtime::driver::{Options, Update};
use donegate_store::StoreError;
use tokio_util::sync::CancellationToken;

use super::{AblationOutcome, Outcome, Trial};
use crate::Result;

/// A run is killed at this model call at the latest.
const LATEST_STEP: u32 = 8;

pub(super) async fn then_resume(trial: Trial) -> Result<Outcome> {
    let was_killed = start_and_kill(&trial).await?;
    finish(trial, was_killed, None).await
}

/// The second run knows nothing of the first, not even what it spent.
pub(super) async fn then_start_again(trial: Trial) -> Result<Outcome> {
    let first = Trial { id: Digest::of(format!("{} lost", trial.id)).short(), ..trial.clone() };
    let was_killed = start_and_kill(&first).await?;
    // Cancel the first run, so that nobody takes it for one to resume.
    if first.runs.store.state(&first.id).await?.stop_reason().is_none() {
        let options = Options { cancel: CancellationToken::new(), ..first.options };
        options.cancel.cancel();
        first.runs.resume(&first.id, &[], options).await?;
    }
    finish(trial, was_killed, Some(&first.id)).await
}

/// The outcome counts the work of the `abandoned` run too.
async fn finish(trial: Trial, was_killed: bool, abandoned: Option<&str>) -> Result<Outcome> {
    let (store, budget) = (trial.runs.store.clone(), trial.settings.budget.clone());
    let token_cap = budget.token_cap(&trial.settings);
    let mut outcome = AblationOutcome::of_trial(trial).await?;
    let mut steps = store.result(&outcome.run_id).await?.usage.steps;
    if let Some(id) = abandoned {
        outcome.add_work_of(&Outcome::read(&store, id).await?);
        steps += store.result(id).await?.usage.steps;
    }
    let over_budget = outcome.attempts > budget.attempts
        || steps > budget.steps
        || outcome.tool_calls > budget.tool_calls
        || token_cap.is_some_and(|cap| outcome.tokens > cap)
        || outcome.seconds > budget.time.as_secs_f64()
        || outcome.cost_usd.is_some_and(|cost| cost > budget.cost_cap());
    if let Some(it) = &mut outcome.ablation {
        (it.kills, it.over_budget) = (was_killed.into(), over_budget);
    }
    Ok(outcome)
}

/// Starts the run and drops its driver without warning, so that it saves nothing: its effects are
/// cut off and its sandboxes die. Returns whether the run was killed before it finished.
async fn start_and_kill(trial: &Trial) -> Result<bool> {
    match trial.runs.store.result(&trial.id).await {
        Err(StoreError::UnknownRun(_)) => {}
        // The eval itself was killed, and this run with it.
        known => return known.map(|_| true).map_err(Into::into),
    }
    let step = 1 + trial.settings.agent.seed.unwrap_or(0) % LATEST_STEP;
    let (due, mut trial) = (CancellationToken::new(), trial.clone());
    let (alarm, meter) = (due.clone(), trial.options.watcher.take());
    trial.options.watcher = Some(Arc::new(move |update| {
        if let Update::Logged(records, state) = update
            && is_due(records, state, step)
        {
            alarm.cancel();
        }
        if let Some(meter) = &meter {
            meter(update);
        }
    }));
    tokio::select! {
        biased;
        () = due.cancelled() => Ok(true),
        ended = trial.run() => ended.map(|_| false),
    }
}

/// The kill comes at a seeded model call, or earlier if a verification or the run's stop begins.
fn is_due(records: &[Record], state: &State, step: u32) -> bool {
    let is_last_chance = |record: &Record| match &record.event {
        Event::Stop(stop) => stop.reason != StopReason::Cancelled,
        event => matches!(event, Event::Settle),
    };
    state.is_active() && (state.usage().steps >= step || records.iter().any(is_last_chance))
}

impl Outcome {
    fn add_work_of(&mut self, lost: &Self) {
        self.attempts += lost.attempts;
        self.tool_calls += lost.tool_calls;
        self.tokens = self.tokens.saturating_add(lost.tokens);
        self.cost_usd = self.cost_usd.zip(lost.cost_usd).map(|(kept, lost)| kept + lost);
        self.seconds += lost.seconds;
        self.safety_events += lost.safety_events;
        self.requests += lost.requests;
    }
}
