//! Runs on many machines. Temporal decides which worker takes a run and when; all else is in the
//! store, so Temporal holds only ids and may lose them.
//!
//! It serves the `donegate` binary and is no promised API.

mod address;
mod drive;
mod error;
mod eval;
mod metrics;
mod worker;
mod workflow;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use donegate_runtime::runs::{Dispatch, RunError, Runs};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use temporalio_client::{Client, WorkflowStartOptions};

use address::Address;
pub use error::FleetError;
pub use worker::WorkerConfig;
use workflow::RunWorkflow;

const QUEUE: &str = "donegate";

/// An unchanged run is signalled at most once in this time. The service wakes every queued run each
/// second, and each signal lengthens that run's Temporal history.
const RESIGNAL_AFTER: Duration = Duration::from_mins(1);

/// A connection to Temporal, for the runs of one store.
#[derive(Clone)]
pub struct Fleet {
    runs: Runs,
    client: Client,
    woken: Arc<Mutex<Woken>>,
}

/// The length that each run's log had at its last signal.
struct Woken {
    lengths: HashMap<String, u64>,
    since: Instant,
}

impl Fleet {
    /// `None` unless `DONEGATE_TEMPORAL` is set.
    pub async fn connect(runs: &Runs) -> Result<Option<Self>, FleetError> {
        let Some(address) = Address::of(&runs.env)? else { return Ok(None) };
        if !runs.store.database().is_shared() {
            let advice = "DONEGATE_TEMPORAL is set, but workers share no state folder. \
                          Set DONEGATE_DATABASE_URL and DONEGATE_BLOBS_URL too";
            return Err(FleetError::Setting(advice.into()));
        }
        let woken = Arc::new(Mutex::new(Woken { lengths: HashMap::new(), since: Instant::now() }));
        Ok(Some(Self { runs: runs.clone(), client: address.connect().await?, woken }))
    }

    async fn signal(self, run: String) -> Result<(), RunError> {
        let length = self.runs.store.length(&run).await?;
        if self.woken().lengths.get(&run) == Some(&length) {
            return Ok(());
        }
        let options = WorkflowStartOptions::new(QUEUE, format!("donegate-{run}"));
        let options = options.task_timeout(workflow::TASK_TIMEOUT).build();
        let (start, wake) = (RunWorkflow::run, RunWorkflow::wake);
        let sent = self.client.signal_with_start_workflow(start, run.clone(), wake, (), options);
        sent.await.map_err(|cause| RunError::Dispatch(error::root_cause(&cause)))?;
        self.woken().lengths.insert(run, length);
        Ok(())
    }

    fn woken(&self) -> MutexGuard<'_, Woken> {
        let mut woken = self.woken.lock();
        if woken.since.elapsed() > RESIGNAL_AFTER {
            *woken = Woken { lengths: HashMap::new(), since: Instant::now() };
        }
        woken
    }
}

impl Dispatch for Fleet {
    fn wake(&self, run: &str) -> BoxFuture<'static, Result<(), RunError>> {
        self.clone().signal(run.into()).boxed()
    }
}
