//! A process that takes runs from Temporal until it is told to drain.

use std::sync::Arc;
use std::time::Duration;

use donegate_host::network::listen;
use donegate_runtime::runs::Authorization;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::drive::{Driver, HEARTBEAT};
use crate::error::{FleetError, root_cause};
use crate::metrics::Metrics;
use crate::workflow::RunWorkflow;
use crate::{Fleet, QUEUE};

const WORKFLOW_SLOTS: usize = 8;
/// How long a drained worker waits for Temporal to acknowledge its last activities.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

pub struct WorkerConfig {
    /// How many runs it drives at once.
    pub slots: u16,
    /// For `/healthz` and `/metrics`.
    pub listener: Option<TcpListener>,
    /// Once cancelled, the worker takes no more runs and hands each back after its current effects.
    pub leave: CancellationToken,
    /// Checks a run's rights each time that the worker takes it.
    pub authorization: Arc<dyn Authorization>,
}

impl Fleet {
    /// Returns once the worker has drained. It needs a multi-threaded runtime.
    pub async fn work(&self, config: WorkerConfig) -> Result<(), FleetError> {
        let WorkerConfig { slots, listener, leave, authorization } = config;
        let metrics = Metrics::default();
        if let Some(listener) = listener {
            // It goes on answering during the drain.
            let (routes, never) = (metrics.routes(slots, leave.clone()), CancellationToken::new());
            tokio::spawn(listen::serve(listener, routes, never));
        }
        let busy = metrics.busy.clone();
        let driver =
            Driver { runs: self.runs.clone(), authorization, leave: leave.clone(), metrics };
        let quiet = RuntimeOptions::builder().heartbeat_interval(None).build();
        let runtime = Runtime::from_current_tokio(quiet.map_err(FleetError::Stopped)?);
        let runtime = runtime.map_err(stopped)?;
        let worker = Worker::new(&runtime, self.client.clone(), options(slots, driver)?);
        let mut worker = worker.map_err(stopped)?;
        let stop_polling = worker.shutdown_handle();
        let idle = async || {
            while busy.get() > 0 {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let drained = async {
            leave.cancelled().await;
            stop_polling();
            idle().await;
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        };
        let outcome = tokio::select! {
            outcome = worker.run() => outcome.map_err(stopped),
            () = drained => Ok(()),
        };
        // If Temporal has rejected the worker, its runs must still be handed back cleanly.
        leave.cancel();
        idle().await;
        outcome
    }
}

fn options(slots: u16, driver: Driver) -> Result<WorkerOptions, FleetError> {
    let tuner = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots.into()))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
    let version = donegate_runtime::runs::harness_version();
    let options = WorkerOptions::new(QUEUE)
        .tuner(tuner.build())
        .deployment_options(WorkerDeploymentOptions::from_build_id(version))
        // A cached workflow is tied to its worker, and waits for it when that one dies.
        .max_cached_workflows(0)
        // Each open poll of a frozen worker swallows a task until that times out.
        .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
        .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(2))
        .max_heartbeat_throttle_interval(HEARTBEAT)
        .register_activities(driver)
        .register_workflow::<RunWorkflow>();
    Ok(options.map_err(stopped)?.build())
}

fn stopped(error: impl std::error::Error + 'static) -> FleetError {
    FleetError::Stopped(root_cause(&error))
}
