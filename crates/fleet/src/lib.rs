//! Runs on many machines. Temporal decides which worker takes a run and when; all else is in the
//! store, so Temporal holds only ids and may lose them.
//!
//! It serves the `donegate` binary and is no promised API.

mod address;
mod drive;
mod error;
mod eval;
mod metrics;
mod woken;
mod worker;
mod workflow;

use std::sync::Arc;
use std::time::Instant;

use donegate_runtime::runs::{Dispatch, RunError, Runs};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use temporalio_client::errors::WorkflowStartError;
use temporalio_client::{Client, WorkflowStartOptions};

use address::Address;
pub use error::FleetError;
use woken::{Prompt, Woken};
pub use worker::WorkerConfig;
use workflow::RunWorkflow;

const QUEUE: &str = "donegate";

/// A connection to Temporal, for the runs of one store.
#[derive(Clone)]
pub struct Fleet {
    runs: Runs,
    client: Client,
    woken: Arc<Mutex<Woken>>,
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
        let woken = Arc::new(Mutex::new(Woken::new(Instant::now())));
        Ok(Some(Self { runs: runs.clone(), client: address.connect().await?, woken }))
    }

    async fn signal(self, run: String) -> Result<(), RunError> {
        let length = self.runs.store.length(&run).await?;
        let prompt = self.woken.lock().prompt_for(&run, length, Instant::now());
        let Some(prompt) = prompt else { return Ok(()) };
        let options = WorkflowStartOptions::new(QUEUE, format!("donegate-{run}"));
        let options = options.task_timeout(workflow::TASK_TIMEOUT).build();
        let (client, start, wake) = (&self.client, RunWorkflow::run, RunWorkflow::wake);
        let failure = match prompt {
            Prompt::Signal => {
                client.signal_with_start_workflow(start, run.clone(), wake, (), options).await.err()
            }
            Prompt::Start => client.start_workflow(start, run.clone(), options).await.err(),
        };
        match failure {
            Some(WorkflowStartError::AlreadyStarted { .. }) if prompt == Prompt::Start => {}
            Some(cause) => return Err(RunError::Dispatch(error::root_cause(&cause))),
            None => {}
        }
        self.woken.lock().note(run, length, prompt, Instant::now());
        Ok(())
    }
}

impl Dispatch for Fleet {
    fn wake(&self, run: &str) -> BoxFuture<'static, Result<(), RunError>> {
        self.clone().signal(run.into()).boxed()
    }
}
