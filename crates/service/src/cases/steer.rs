//! Cancelling, resuming, continuing and forking runs.

use std::time::Duration;

use donegate_core::run::{RunResult, Steering, StopReason};
use donegate_core::settings::Settings;
use donegate_runtime::driver::Options;
use donegate_runtime::settings::{self, Flag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Table;
use super::follow::has_ended;
use crate::{Caller, Kind, Result, Service};

/// The same limit as for a goal.
const MAX_TEXT_BYTES: usize = 64 * 1024;
/// How long `cancel` waits for the run to stop.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Resume {
    /// Keys of `[budget]` to change, within what a new task could have.
    pub(crate) budget: Table,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The last model call to keep. 0 goes back to before the first attempt.
    pub at: u32,
    /// What to tell the agent first.
    #[serde(default)]
    pub text: Option<String>,
}

impl Service {
    /// Gives the run once it has stopped, or as it stands after ten seconds.
    pub(crate) async fn cancel(&self, caller: &Caller, run: &str) -> Result<RunResult> {
        let run = self.steerable_run(caller, run).await?;
        let (id, is_for_a_fleet) = (run.run_id, self.pool.is_none() && run.submitter.is_some());
        tracing::info!(run = id, by = caller.name, "a run is being cancelled");
        let (own, by) = (id.clone(), Some(caller.name.clone()));
        let stopped = self.on_thread(async move |service| {
            if !is_for_a_fleet {
                // Cancel directly: a queued run must not wait for a worker only to stop.
                let options = Options { by, ..Options::default() };
                return Ok(service.runs.cancel(&own, options).await.map(drop)?);
            }
            service.steer(&own, Steering::Cancel { by }).await?;
            let deadline = tokio::time::Instant::now() + TIMEOUT;
            while !has_ended(&service.runs.store.result(&own).await?)
                && deadline.elapsed().is_zero()
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        });
        tokio::time::timeout(TIMEOUT, stopped).await.unwrap_or(Ok(()))?;
        Ok(self.runs.store.result(&id).await?)
    }

    /// Queues a run that could not run, or that ran out of a budget which `resume` raises.
    pub(crate) async fn resume(
        &self,
        caller: &Caller,
        run: &str,
        resume: Resume,
    ) -> Result<RunResult> {
        let run = self.drivable_run(caller, run).await?;
        self.on_thread(async move |service| {
            let flags = service.budget_flags(&run, resume.budget).await?;
            service.require_rights(&run.run_id, &flags).await?;
            let _slot = service.queue_slot().await?;
            service.runs.enqueue(&run.run_id, &flags).await?;
            service.wake(&run.run_id).await;
            Ok(service.runs.store.result(&run.run_id).await?)
        })
        .await
    }

    /// `continue`: a finished run goes on with a fresh budget, and a live one gets the message.
    pub(crate) async fn follow_up(
        &self,
        caller: &Caller,
        run: &str,
        text: String,
    ) -> Result<RunResult> {
        let (run, text) = (self.drivable_run(caller, run).await?, checked_text(text)?);
        tracing::info!(run = run.run_id, by = caller.name, "a run got a message");
        let by = Some(caller.name.clone());
        self.on_thread(async move |service| {
            service.require_rights(&run.run_id, &[]).await?;
            let _slot = if has_ended(&run) { Some(service.queue_slot().await?) } else { None };
            service.steer(&run.run_id, Steering::Message { text, by }).await?;
            Ok(service.runs.store.result(&run.run_id).await?)
        })
        .await
    }

    /// The new run has the submitter, and so the rights, of the old one.
    pub(crate) async fn fork(&self, caller: &Caller, run: &str, fork: Fork) -> Result<RunResult> {
        let (run, text) = (self.drivable_run(caller, run).await?, fork.text.map(checked_text));
        caller.only_if(caller.submitted(&run), "the name of the run's submitter")?;
        let by = Some(caller.name.clone());
        self.on_thread(async move |service| {
            // The run may have had other settings at that step.
            let state = service.runs.state_after(&run.run_id, fork.at).await?;
            service.require_rights_for(&run.run_id, &state.settings).await?;
            let _slot = service.queue_slot().await?;
            let options = Options { by, ..Options::default() };
            // A driver that is told to leave before its first effect only queues the new run.
            options.leave.cancel();
            let new =
                service.runs.fork(&run.run_id, fork.at, text.transpose()?, &[], options).await?;
            service.wake(&new.run_id).await;
            Ok(service.runs.store.result(&new.run_id).await?)
        })
        .await
    }

    /// Logs the steering of a submitted run, and hands the run to a worker.
    pub(super) async fn steer(&self, id: &str, steering: Steering) -> Result<()> {
        drop(self.runs.steer(id, steering).await?);
        self.wake(id).await;
        Ok(())
    }

    pub(super) async fn steerable_run(&self, caller: &Caller, run: &str) -> Result<RunResult> {
        let run = self.show(caller, run).await?;
        let need = "the role `submit` and the name of the run's submitter, or the role `admin`";
        caller.only_if(caller.steers(&run), need).map(|()| run)
    }

    /// Finds a run that the caller may set working again.
    async fn drivable_run(&self, caller: &Caller, run: &str) -> Result<RunResult> {
        let run = self.steerable_run(caller, run).await?;
        if run.submitter.is_none() {
            return Err(Kind::Conflict.error(format!(
                "run {} was not submitted to a server. Go on with it where it was started",
                run.run_id
            )));
        }
        self.config.repos.admit(&run.repo.to_string_lossy(), caller)?;
        // A narrower token must not borrow the rights that an earlier one gave the run.
        let settings = self.runs.store.state(&run.run_id).await?.settings;
        caller.only_if(caller.grant.admits(&settings)?, "no more limits than the run has")?;
        if let Some(id) = run.release.as_ref().filter(|_| !caller.is_operator()) {
            let rollout =
                self.control.rollout(&self.control.release(id).await?.content.name).await?;
            let need =
                "the role `admin` and no limits to go on with a release that was rolled back";
            caller.only_if(!rollout.has_rolled_back(id), need)?;
        }
        Ok(run)
    }

    /// The driver checks this too, but checking first tells the caller and leaves the run
    /// unchanged. Blocks its thread.
    pub(super) async fn require_rights(&self, run: &str, flags: &[Flag]) -> Result<()> {
        let state = self.runs.store.state(run).await?;
        let amended = self.runs.settings_with(&state, flags)?;
        self.require_rights_for(run, amended.as_ref().unwrap_or(&state.settings)).await
    }

    async fn require_rights_for(&self, run: &str, settings: &Settings) -> Result<()> {
        self.require_no_loss(&self.runs.as_submitted(run, settings).await?).await
    }

    pub(super) async fn require_no_loss(&self, settings: &Settings) -> Result<()> {
        let loss = self.rights.loss(settings).await?;
        loss.map_or(Ok(()), |loss| Err(Kind::Forbidden.error(loss.reason)))
    }

    /// A budget may go as high as a new task's could, so it is checked as one.
    async fn budget_flags(&self, run: &RunResult, budget: Table) -> Result<Vec<Flag>> {
        if budget.is_empty() {
            return Ok(Vec::new());
        }
        let sent = Table::from_iter([("budget".into(), budget.clone().into())]);
        self.load_like(run, sent).await?;
        Ok(vec![Flag::new("the request", "budget", budget)])
    }

    /// The operator's limit on the budget that has run out, unless the run had just that. Then
    /// there is none to resume with.
    pub(crate) async fn other_limit(&self, run: &str, spent: StopReason) -> Result<Option<Value>> {
        let key = spent.to_string();
        let own = json!(self.runs.store.state(run).await?.settings.budget);
        let operators = json!(settings::load(&self.sources())?.budget);
        let differs = own[&key] != operators[&key];
        Ok(differs.then(|| json!({"key": key, "limit": operators[&key]})))
    }

    /// The settings of a new task with the run's repository and release. Blocks its thread.
    pub(super) async fn load_like(&self, run: &RunResult, sent: Table) -> Result<Settings> {
        let release = match &run.release {
            Some(id) => Some(self.control.pin(&self.control.release(id).await?)?),
            None => None,
        };
        self.load(run.repo.clone(), release, sent)
    }
}

pub(super) fn checked_text(text: String) -> Result<String> {
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
        return Err(Kind::Invalid.error("the text is empty or over 64 KiB. Say it in a few lines"));
    }
    Ok(text)
}
