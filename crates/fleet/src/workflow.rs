//! One workflow for each run: drive it, sleep until it is woken or due, and drive it again.
//!
//! Workers replay open histories through this code, so a change to the order of its commands
//! needs `patched`.

use std::time::Duration;

use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, CancellableFuture, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext,
    WorkflowResult, workflows::select,
};

use crate::drive::{Driver, Next};

/// A worker that sends no heartbeat for this long loses its runs. A frozen worker can delay a run
/// twice this long, since its open poll takes one more attempt.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a worker that dies can hold up the workflow itself.
pub(crate) const TASK_TIMEOUT: Duration = Duration::from_secs(5);
/// Temporal wants a limit. The run's own budget is the real one.
const ACTIVITY_TIMEOUT: Duration = Duration::from_hours(24 * 30);
/// Workers cache no workflow and replay it at each task, so histories are kept short.
const MAX_HISTORY_EVENTS: u32 = 100;

#[workflow]
#[derive(Default)]
pub(crate) struct RunWorkflow {
    is_woken: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "run")]
    pub(crate) async fn run(ctx: &mut WorkflowContext<Self>, run: String) -> WorkflowResult<()> {
        loop {
            // A signal from here on may be about something that this drive does not see.
            ctx.state_mut(|it| it.is_woken = false);
            let next = ctx.execute_activity(Driver::drive, run.clone(), retry_forever()).await?;
            match next {
                _ if ctx.state(|it| it.is_woken) => {}
                Next::Nothing => return Ok(()),
                Next::Signal => ctx.wait_condition(|it| it.is_woken).await?,
                Next::DriveIn(0) => {}
                Next::DriveIn(millis) => {
                    let mut timer = std::pin::pin!(ctx.timer(Duration::from_millis(millis)));
                    select! {
                        _ = timer => {}
                        woken = ctx.wait_condition(|it: &Self| it.is_woken) => {
                            woken?;
                            timer.cancel();
                        }
                    }
                }
            }
            if ctx.history_length() > MAX_HISTORY_EVENTS {
                ctx.continue_as_new(run.clone(), ContinueAsNewOptions::default())?;
            }
        }
    }

    #[signal]
    pub(crate) fn wake(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.is_woken = true;
    }
}

/// Retries without limit, so that an outage ends no run.
fn retry_forever() -> ActivityOptions {
    let retries = RetryPolicy::builder()
        .initial_interval(Duration::from_millis(250))
        .maximum_interval(Duration::from_secs(10));
    ActivityOptions::with_start_to_close_timeout(ACTIVITY_TIMEOUT)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(retries.build())
        .do_not_eagerly_execute(true)
        .build()
}
