//! One workflow a run: drive it, rest until it is woken or due, and drive it again.
//!
//! Workers replay open histories through this code, so a change to the order of its commands
//! needs `patched`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, CancellableFuture, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext,
    WorkflowResult, workflows::select,
};

use crate::drive::Driver;

/// A worker that is silent for this long loses its runs. A frozen one can cost a run this time
/// twice, since its open poll swallows one try.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(4);
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(1500);
/// How long a worker that dies can hold up the workflow itself.
pub(crate) const TASK_TIMEOUT: Duration = Duration::from_secs(5);
/// Temporal wants a limit. The run's own budget is the real one.
const LONGEST_DRIVE: Duration = Duration::from_hours(24 * 30);
/// Events. Workers cache no workflow and replay it at each task, so histories are kept short.
const LONGEST_HISTORY: u32 = 100;

/// What a run needs after a drive. It is stored in histories.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Next {
    Nothing,
    /// A person.
    Signal,
    /// A driver after this many milliseconds, or at a signal.
    DriveIn(u64),
}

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
            let next = ctx.execute_activity(Driver::drive, run.clone(), patiently()).await?;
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
            if ctx.history_length() > LONGEST_HISTORY {
                ctx.continue_as_new(run.clone(), ContinueAsNewOptions::default())?;
            }
        }
    }

    #[signal]
    pub(crate) fn wake(&mut self, _: &mut SyncWorkflowContext<Self>) {
        self.is_woken = true;
    }
}

/// With no limit on tries: an outage ends no run.
fn patiently() -> ActivityOptions {
    let retries = RetryPolicy::builder()
        .initial_interval(Duration::from_millis(250))
        .maximum_interval(Duration::from_secs(10));
    ActivityOptions::with_start_to_close_timeout(LONGEST_DRIVE)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(retries.build())
        .do_not_eagerly_execute(true)
        .build()
}
