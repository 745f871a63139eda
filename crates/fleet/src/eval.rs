//! An eval's runs on the workers, watched through the store.

use std::time::{Duration, Instant};

use donegate_control::eval::{Harness, Mode, Outcome, Trial};
use donegate_core::run::{Record, State, Status};
use donegate_runtime::driver::{Options, Update};
use donegate_runtime::runs::{Dispatch, RunError};
use donegate_store::StoreError;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::Fleet;
use crate::woken::PROMPT_AGAIN_AFTER;

/// The eval's cost cap sees a run's spending up to this much later.
const POLL: Duration = Duration::from_millis(250);
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(3);

impl Mode for Fleet {
    /// The runs are ordinary ones, so an eval may begin on one machine and end on many.
    fn name(&self) -> &str {
        Harness.name()
    }

    fn run(&self, trial: Trial) -> LocalBoxFuture<'_, donegate_control::Result<Outcome>> {
        self.send(trial).boxed_local()
    }
}

impl Fleet {
    async fn send(&self, mut trial: Trial) -> donegate_control::Result<Outcome> {
        let Trial { runs, id, settings, options } = &mut trial;
        match runs.store.result(id).await {
            Ok(result) if result.submitter.is_none() => return trial.run().await,
            Ok(result) if result.status == Status::Error => drop(runs.enqueue(id, &[]).await?),
            Ok(_) => {}
            Err(StoreError::UnknownRun(_)) => {
                let eval = settings.eval.as_deref().unwrap_or_default();
                settings.submitter.get_or_insert(format!("eval {eval}"));
                runs.submit(id, settings.clone()).await?;
            }
            Err(error) => return Err(error.into()),
        }
        let mut followed_run = FollowedRun { state: State::new(id.clone()), last_activity: None };
        match options.cancel.run_until_cancelled(self.follow(&mut followed_run, options)).await {
            Some(followed) => followed?,
            None => match runs.cancel(id, Options::default()).await {
                // It has just ended by itself.
                Ok(_) | Err(RunError::Refused(_)) => {}
                Err(error) => return Err(error.into()),
            },
        }
        Outcome::read(&runs.store, id).await
    }

    async fn follow(
        &self,
        followed_run: &mut FollowedRun,
        options: &Options,
    ) -> Result<(), RunError> {
        loop {
            match self.poll(followed_run, options).await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.is_outage() => tracing::warn!(%error, "the eval waits"),
                Err(error) => return Err(error),
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Whether the run has ended.
    async fn poll(
        &self,
        followed_run: &mut FollowedRun,
        options: &Options,
    ) -> Result<bool, RunError> {
        let (store, run) = (&self.runs.store, followed_run.state.id.clone());
        if followed_run.last_activity.is_none_or(|at| at.elapsed() > PROMPT_AGAIN_AFTER) {
            // Do not wait long: the run may be spending already, and the cost cap must see that.
            match tokio::time::timeout(SIGNAL_TIMEOUT, self.wake(&run)).await {
                Ok(Ok(())) => followed_run.last_activity = Some(Instant::now()),
                _ => tracing::warn!(run, "the run was not handed over yet"),
            }
        }
        let lines = store.lines_after(&run, followed_run.state.seq, usize::MAX).await?;
        let records = lines.iter().map(|line| serde_json::from_str::<Record>(line));
        let records: Vec<_> = records.collect::<Result<_, _>>().map_err(StoreError::from)?;
        records.iter().for_each(|record| followed_run.state.apply(record));
        if !records.is_empty() {
            followed_run.last_activity = followed_run.last_activity.map(|_| Instant::now());
            if let Some(watcher) = &options.watcher {
                watcher(Update::Logged(&records, &followed_run.state));
            }
        }
        Ok(followed_run.state.stop_reason().is_some() && store.due_at(&run).await?.is_none())
    }
}

struct FollowedRun {
    state: State,
    last_activity: Option<Instant>,
}
