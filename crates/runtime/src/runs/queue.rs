//! Runs that one process submits and another drives.

use std::time::SystemTime;

use donegate_core::run::{Input, RunResult, Settled, Worker};
use donegate_core::settings::Settings;
use donegate_host::secrets::Secrets;
use donegate_store::{Log, StoreError};
use futures::future::{BoxFuture, LocalBoxFuture};

use super::{ExecutionError, Result, RunError, Runs, reopens, start};
use crate::delivery;
use crate::driver::{Driver, Options, require_program};
use crate::settings::{self, Flag};

/// The submitter of an adopted run. No token can have this name.
const COMMAND_LINE: &str = "(command line)";

/// Finds drivers for submitted runs.
pub trait Dispatch: Send + Sync {
    /// Arranges for [`Runs::work`] to be called for the run. Asking twice does no harm.
    fn wake(&self, run: &str) -> BoxFuture<'static, Result<()>>;
}

/// Says whether a submitted run still has the rights that it began with.
pub trait Authorization: Send + Sync {
    /// The reason to stop the run, if there is one. An error leaves the run queued.
    fn withdrawn<'a>(&'a self, run: &'a Settings) -> LocalBoxFuture<'a, Result<Option<String>>>;
}

impl Runs {
    /// Logs the start of a run, and leaves it queued. Fails with `Owned` if the id is taken.
    pub async fn submit(&self, id: &str, mut settings: Settings) -> Result<RunResult> {
        if settings.submitter.is_none() {
            return Err(ExecutionError::Missing("submitter").into());
        }
        settings::ready_to_run(&settings)?;
        settings.review_criteria();
        if self.workspaces.blobs().is_shared() {
            self.carry(id, &settings).await?;
        }
        let worker = if settings.agent.is_outside() { Worker::Command } else { Worker::BuiltIn };
        let start = Secrets::of(&settings, &self.env).redact_in(start(worker, settings));
        let mut log = self.store.begin_as(Some(id.into()))?;
        log.queue([start.map_err(StoreError::from)?]).await?;
        Ok(log.close().await.result())
    }

    /// Queues a submitted run again, if [`Runs::resume`] would go on with it.
    pub async fn enqueue(&self, id: &str, flags: &[Flag]) -> Result<RunResult> {
        let mut log = self.store.claim(id).await?;
        if log.state().settings.submitter.is_none() {
            let advice = format!("run {id} was not sent to a service. Use `donegate resume {id}`");
            return Err(RunError::WrongCall(advice));
        }
        if reopens(log.state(), flags) {
            let amended = self.settings_with(log.state(), flags)?;
            log.commit(parking(&log)).await?;
            log.queue(amended.map(|settings| Input::Amend { settings: settings.into() })).await?;
        }
        log.close().await;
        Ok(self.store.result(id).await?)
    }

    /// Takes over a command-line run that is due and has no process, as if it had been submitted.
    /// Returns whether the run now has a submitter.
    pub async fn adopt(&self, id: &str) -> Result<bool> {
        if self.store.result(id).await?.submitter.is_some() {
            return Ok(true);
        }
        let Some(mut log) = self.store.claim_if_free(id).await? else { return Ok(false) };
        if log.state().settings.submitter.is_none() && self.is_due(id).await? {
            let submitter = Some(COMMAND_LINE.into());
            let settings = Box::new(Settings { submitter, ..(*log.state().settings).clone() });
            // In one commit, or for a moment the run would seem to wait for a person.
            log.queue(parking(&log).into_iter().chain([Input::Amend { settings }])).await?;
        }
        Ok(log.close().await.settings.submitter.is_some())
    }

    pub(super) async fn is_due(&self, id: &str) -> Result<bool> {
        Ok(self.store.due_at(id).await?.is_some_and(|at| at <= SystemTime::now()))
    }

    /// Drives a submitted run for as long as it is due, or until `options.leave`.
    ///
    /// A run that has lost its authorization, or that this process can never drive (for example
    /// because a key is missing), ends in `error`.
    pub async fn work(
        &self,
        id: &str,
        rights: &dyn Authorization,
        options: Options,
    ) -> Result<RunResult> {
        if self.is_due(id).await? {
            let log = self.store.claim_if_free(id).await?;
            let mut log = log.ok_or_else(|| StoreError::Owned(id.into()))?;
            // Its last owner may have finished it just now.
            if self.is_due(id).await? {
                match self.readiness(&log, rights, &options).await {
                    Ok(()) => return self.take_up(log, &[], options).await,
                    Err(error) if error.is_outage() => {
                        log.close().await;
                        return Err(error);
                    }
                    Err(error) => self.give_up(&mut log, &error).await?,
                }
            }
            log.close().await;
        }
        Ok(self.store.result(id).await?)
    }

    /// The settings to authorize: those first submitted, with the current budget. A service changes
    /// only the budget. Any other change came from someone who can write the store directly.
    pub async fn as_submitted(&self, id: &str, settings: &Settings) -> Result<Settings> {
        let (budget, submitter) = (settings.budget.clone(), settings.submitter.clone());
        Ok(Settings { budget, submitter, ..self.store.first_settings(id).await? })
    }

    async fn readiness(
        &self,
        log: &Log,
        rights: &dyn Authorization,
        options: &Options,
    ) -> Result<()> {
        let state = log.state();
        if !state.is_stopping()
            && let Some(reason) =
                rights.withdrawn(&self.as_submitted(&state.id, &state.settings).await?).await?
        {
            return Err(RunError::WrongCall(reason));
        }
        if !state.is_stopping() {
            settings::require_level(&state.settings, &self.env)?;
        }
        if state.files.base.is_none() && !state.is_stopping() {
            require_program(&state.settings, &self.env)?;
            settings::require_folders(&state.settings, &self.env)?;
            Box::pin(delivery::check_ready(self.config(&state.id, &state.settings))).await?;
        }
        Driver::check(self.config(&state.id, &state.settings), state, options)
    }

    async fn give_up(&self, log: &mut Log, error: &RunError) -> Result<()> {
        let broke = Input::Broke { message: error.to_string() };
        let broke = Secrets::of(&log.state().settings, &self.env).redact_in(broke);
        let broke = broke.map_err(StoreError::from)?;
        log.mark_driven();
        log.commit([Input::Resume { settings: None }, broke.clone()]).await?;
        // The first error made the run stop. The second ends its attempt to save the workspace.
        log.commit(log.state().is_stopping().then_some(broke)).await?;
        Ok(())
    }
}

/// The input that suspends a run whose process died, so that it decides nothing until resumed.
pub(super) fn parking(log: &Log) -> Option<Input> {
    log.state().is_active().then(|| Input::Parked { settled: Settled::default(), shelf: None })
}
