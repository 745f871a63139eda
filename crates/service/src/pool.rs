//! Driving submitted runs in this process, a bounded number at a time.
//!
//! The queue itself is in the store. The pool only holds the ids of woken runs, so a crash loses
//! nothing.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use donegate_runtime::driver::Options;
use donegate_runtime::runs::{Dispatch, RunError};
use donegate_store::StoreError;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::access::Rights;
use crate::metrics::Metrics;
use crate::thread::run_on_thread;

/// Keeps a run that cannot be driven, as on a full disk, from taking a worker at every sweep.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Pool {
    rights: Arc<Rights>,
    size: u32,
    /// The semaphore is fair, so runs start in the order in which they were woken.
    workers: Arc<Semaphore>,
    /// For each run in the pool, whether it was woken again since its driver last started.
    woken: Arc<Mutex<HashMap<String, bool>>>,
    metrics: Arc<Metrics>,
    draining: CancellationToken,
}

impl Pool {
    pub(crate) fn new(
        rights: &Arc<Rights>,
        size: NonZeroUsize,
        metrics: &Arc<Metrics>,
        draining: &CancellationToken,
    ) -> Self {
        let size = u16::try_from(size.get()).unwrap_or(u16::MAX);
        Self {
            rights: rights.clone(),
            size: size.into(),
            workers: Arc::new(Semaphore::new(size.into())),
            woken: Arc::default(),
            metrics: metrics.clone(),
            draining: draining.clone(),
        }
    }

    pub(crate) fn busy(&self) -> usize {
        self.size as usize - self.workers.available_permits()
    }

    /// Waits until every worker is free. Call it only after draining has begun.
    pub(crate) async fn idle(&self) {
        drop(self.workers.acquire_many(self.size).await);
    }

    async fn drive_while_woken(self, run: String) {
        while let Some(Ok(worker)) = self.draining.run_until_cancelled(self.workers.acquire()).await
        {
            self.woken.lock().insert(run.clone(), false);
            let outcome = self.drive(run.clone()).await;
            drop(worker);
            if let Err(error) = outcome {
                tracing::error!(run, cause = %error, "a run could not be driven, and stays queued");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            let mut woken = self.woken.lock();
            if woken.get(&run) != Some(&true) {
                woken.remove(&run);
                return;
            }
        }
    }

    fn drive(&self, run: String) -> BoxFuture<'static, crate::Result<()>> {
        let (rights, metrics, leave) =
            (self.rights.clone(), self.metrics.clone(), self.draining.clone());
        run_on_thread(async move || {
            let options = Options { leave, watcher: Some(metrics.watcher()), ..Options::default() };
            match rights.control.runs.work(&run, &*rights, options).await {
                Ok(result) => {
                    tracing::info!(run, status = %result.status, "a worker has left a run")
                }
                Err(RunError::Store(StoreError::Owned(_))) => {}
                Err(error) => return Err(error.into()),
            }
            Ok(())
        })
    }
}

impl Dispatch for Pool {
    fn wake(&self, run: &str) -> BoxFuture<'static, Result<(), RunError>> {
        if self.woken.lock().insert(run.into(), true).is_none() {
            tokio::spawn(self.clone().drive_while_woken(run.into()));
        }
        futures::future::ok(()).boxed()
    }
}
