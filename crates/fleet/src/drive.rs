//! The only activity: it drives a run until the run ends or waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use donegate_control::eval::nobody;
use donegate_core::digest::Digest;
use donegate_core::run::Status;
use donegate_runtime::driver::{Options, Update};
use donegate_runtime::runs::{Authorization, RunError, Runs};
use donegate_store::StoreError;
use futures::FutureExt;
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;

/// Must stay well below the workflow's heartbeat timeout.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(1500);
/// How long to wait before retrying a run that another process holds.
const OWNED_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The stack size of a main thread, where the command line does the same work.
const STACK_BYTES: usize = 8 << 20;

/// What a run needs after a drive. It is stored in histories.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Next {
    Nothing,
    /// A person must decide first, which sends a signal.
    Signal,
    /// Drive it again after this many milliseconds, or at a signal.
    DriveIn(u64),
}

pub(crate) struct Driver {
    pub(crate) runs: Runs,
    pub(crate) authorization: Arc<dyn Authorization>,
    pub(crate) leave: CancellationToken,
    pub(crate) metrics: Metrics,
}

#[activities]
impl Driver {
    /// Keeps driving even if Temporal has abandoned this attempt, as it does after its own restart.
    /// The store's lease decides who drives, so a second attempt finds the run owned.
    #[activity(name = "drive")]
    pub(crate) async fn drive(
        self: Arc<Self>,
        ctx: ActivityContext,
        run: String,
    ) -> Result<Next, ActivityError> {
        let (driver, id, runtime) = (self.clone(), run.clone(), tokio::runtime::Handle::current());
        let is_retry = ctx.info().attempt > 1;
        let (sender, mut work) = tokio::sync::oneshot::channel();
        // On its own thread, so that no work of the run's holds up a heartbeat.
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn(move || drop(sender.send(runtime.block_on(driver.work(&id, is_retry)))))?;
        self.metrics.busy.inc();
        let outcome = loop {
            match tokio::time::timeout(HEARTBEAT / 3, &mut work).await {
                Ok(outcome) => break outcome,
                Err(_still_working) => drop(ctx.record_heartbeat(()).await),
            }
        };
        self.metrics.busy.dec();
        match outcome.unwrap_or_else(|_| Err(RunError::Bug("a driver panicked".into()))) {
            Ok(next) => Ok(next),
            Err(RunError::Store(StoreError::Owned(_) | StoreError::Fenced(_))) => {
                self.metrics.count("owned_elsewhere");
                tracing::info!(run, "another process has the run");
                Ok(Next::DriveIn(OWNED_RETRY_DELAY.as_millis() as u64))
            }
            Err(error) if error.is_outage() => {
                self.metrics.count("outage");
                tracing::warn!(run, %error, "the run will be tried again");
                Err(ActivityError::application(ApplicationFailure::new(TRIED_AGAIN)))
            }
            Err(error) => {
                self.metrics.count("stuck");
                tracing::error!(run, %error, "the run can neither go on nor be ended");
                Err(ActivityError::application(ApplicationFailure::non_retryable(STUCK)))
            }
        }
    }
}

// Fixed messages: an error's text may quote a repository, and Temporal must get only ids.
const TRIED_AGAIN: &str = "a store is out of reach; the worker's log has the cause";
const STUCK: &str = "the run can neither go on nor be ended; the worker's log has the cause";

impl Driver {
    async fn work(&self, run: &str, is_retry: bool) -> Result<Next, RunError> {
        if self.leave.is_cancelled() {
            return Ok(Next::DriveIn(0));
        }
        if is_retry {
            self.check_object_store()?;
        }
        let status = self.runs.work(run, &*self.authorization, self.options()).await?.status;
        self.metrics.count(&status.to_string());
        tracing::info!(run, %status, "left the run");
        Ok(match self.runs.store.due_at(run).await? {
            Some(due) => {
                let left = due.duration_since(SystemTime::now()).unwrap_or_default();
                Next::DriveIn(left.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX))
            }
            None if status == Status::Waiting => Next::Signal,
            None => Next::Nothing,
        })
    }

    /// Without this check, each retry in an outage would pay for a step that it cannot save.
    fn check_object_store(&self) -> Result<(), RunError> {
        let absent = self.runs.workspaces.blobs().get(Digest::from([0; 32]));
        absent.err().map(RunError::from).filter(RunError::is_outage).map_or(Ok(()), Err)
    }

    /// An eval's requests are denied here, so that none is ever open for a person to approve.
    fn options(&self) -> Options {
        let is_trial = Arc::new(AtomicBool::new(false));
        let (seen, events) = (is_trial.clone(), self.metrics.events.clone());
        Options {
            leave: self.leave.clone(),
            watcher: Some(Arc::new(move |update| {
                if let Update::Logged(records, state) = update {
                    seen.store(state.settings.eval.is_some(), Ordering::Relaxed);
                    events.inc_by(records.len() as u64);
                }
            })),
            asker: Some(Arc::new(move |request| match is_trial.load(Ordering::Relaxed) {
                true => nobody()(request),
                false => futures::future::ready(None).boxed(),
            })),
            ..Options::default()
        }
    }
}
