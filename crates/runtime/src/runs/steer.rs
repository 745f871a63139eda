//! Sending a run a message, a decision or a cancellation, whether or not it has a process.

use std::time::{Duration, SystemTime};

use donegate_core::run::{Input, RunResult, State, Steering};
use donegate_host::secrets::Secrets;
use donegate_store::{Log, StoreError};

use super::queue::parking;
use super::{Result, Runs};
use crate::driver::Options;

const POLL: Duration = Duration::from_millis(25);

pub enum Steered {
    /// The run's own process has read the steering, or the service that owns the run will.
    Live,
    /// The run had no process, so this one has claimed its log.
    Claimed(Box<Log>),
}

impl Runs {
    /// Returns once the steering is in the log.
    pub async fn steer(&self, id: &str, steering: Steering) -> Result<Steered> {
        if matches!(steering, Steering::Cancel { .. } | Steering::Halt { .. }) {
            self.reopen_if_queued(id).await?;
        }
        let state = self.store.state(id).await?;
        state.may_steer(&steering, SystemTime::now())?;
        let steering = Secrets::of(&state.settings, &self.env).redact_in(steering);
        let letter = self.store.post(id, &steering.map_err(StoreError::from)?).await?;
        loop {
            if let Some(mut log) = self.store.claim_if_free(id).await? {
                log.commit(parking(&log)).await?;
                log.read_inbox().await?;
                if log.state().settings.submitter.is_some() {
                    log.close().await;
                    return Ok(Steered::Live);
                }
                return Ok(Steered::Claimed(Box::new(log)));
            } else if self.store.unread(id).await?.iter().all(|(unread, _)| *unread != letter) {
                return Ok(Steered::Live);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Reopens a finished run that was queued again, since a finished run cannot be stopped.
    async fn reopen_if_queued(&self, id: &str) -> Result<()> {
        let is_finished = |state: &State| state.stop_reason().is_some() && !state.is_active();
        while self.is_due(id).await? && is_finished(&self.store.state(id).await?) {
            let Some(mut log) = self.store.claim_if_free(id).await? else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            if self.is_due(id).await? && is_finished(log.state()) {
                log.commit([Input::Resume { settings: None }]).await?;
            }
            log.close().await;
            break;
        }
        Ok(())
    }

    /// Returns once the run has stopped.
    pub async fn cancel(&self, id: &str, options: Options) -> Result<RunResult> {
        let log = match self.steer(id, Steering::Cancel { by: options.by.clone() }).await? {
            Steered::Claimed(log) => *log,
            Steered::Live => loop {
                match self.store.claim_if_free(id).await? {
                    Some(log) => break log,
                    None => tokio::time::sleep(POLL).await,
                }
            },
        };
        if log.state().is_stopping() {
            return self.take_up(log, &[], options).await;
        }
        Ok(log.close().await.result())
    }
}
