//! The promised Rust API.

mod agent;
mod attempt;
mod error;
mod record;
mod task;

use std::path::Path;
use std::sync::Arc;

use crate::driver::Options;
use crate::environment::{Environment, state_folder};
use crate::runs::{RunError, Runs};
pub use agent::{Agent, Claim};
pub(crate) use agent::{AnyAgent, attempt};
pub use attempt::{Attempt, Feedback, Output};
pub use error::{Error, ErrorKind};
pub use record::{Event, RunResult};
pub use task::Task;

/// Runs agents and keeps their records, in the same state folder as the `donegate` command.
///
/// Its methods need a Tokio runtime with I/O and time enabled. Dropping the future of a run ends
/// its sandbox, and leaves the run to be resumed.
#[derive(Clone)]
pub struct Harness {
    runs: Runs,
}

impl Harness {
    /// Uses this process's variables, and `DONEGATE_HOME` or the XDG state folder.
    pub async fn open() -> Result<Self, Error> {
        let env: Environment = std::env::vars_os().collect();
        let none =
            || RunError::WrongCall("there is no folder to keep runs in. Set DONEGATE_HOME".into());
        Self::open_at(&state_folder(&env).ok_or_else(none)?, env).await
    }

    /// Uses this state folder, and these variables in place of the process's own.
    pub async fn open_at(
        folder: &Path,
        env: impl IntoIterator<Item = (std::ffi::OsString, std::ffi::OsString)>,
    ) -> Result<Self, Error> {
        let folder = task::working_folder()?.join(folder);
        Ok(Self { runs: Runs::open(&folder, env.into_iter().collect()).await? })
    }

    /// Runs the agent that the task's settings name, until the run finishes or has to wait.
    ///
    /// A run that ends without a pass is no error: see [`RunResult::success`].
    pub async fn run(&self, task: &Task) -> Result<RunResult, Error> {
        Ok(RunResult(self.runs.start(task.settings(&self.runs)?, Options::default()).await?))
    }

    /// As [`run`](Self::run), with an agent of your own.
    pub async fn run_with(&self, task: &Task, agent: impl Agent) -> Result<RunResult, Error> {
        Ok(RunResult(self.runs.start(task.settings(&self.runs)?, with(agent)).await?))
    }

    /// Goes on with a run that was interrupted or has waited.
    pub async fn resume(&self, run_id: &str) -> Result<RunResult, Error> {
        Ok(RunResult(self.runs.resume(&self.find(run_id).await?, &[], Options::default()).await?))
    }

    /// Goes on with a run that was started by [`run_with`](Self::run_with).
    pub async fn resume_with(&self, run_id: &str, agent: impl Agent) -> Result<RunResult, Error> {
        Ok(RunResult(self.runs.resume(&self.find(run_id).await?, &[], with(agent)).await?))
    }

    /// How a run stands now.
    pub async fn result(&self, run_id: &str) -> Result<RunResult, Error> {
        let result = self.runs.store.result(&self.find(run_id).await?).await;
        Ok(RunResult(result.map_err(RunError::from)?))
    }

    /// A run's events so far, in order.
    pub async fn events(&self, run_id: &str) -> Result<Vec<Event>, Error> {
        let records = self.runs.store.records(&self.find(run_id).await?).await;
        Ok(records.map_err(RunError::from)?.iter().map(Event::of).collect())
    }

    /// A run's change, as a patch for `git apply`.
    pub async fn diff(&self, run_id: &str) -> Result<Vec<u8>, Error> {
        let state =
            self.runs.store.state(&self.find(run_id).await?).await.map_err(RunError::from)?;
        let ((base, tree), mut patch) = (self.runs.files(&state)?, Vec::new());
        base.diff(&tree, &mut patch).map_err(RunError::from)?;
        Ok(patch)
    }

    async fn find(&self, run_id: &str) -> Result<String, RunError> {
        Ok(self.runs.store.find(run_id).await?)
    }
}

fn with(agent: impl Agent) -> Options {
    Options { agent: Some(Arc::new(agent)), ..Options::default() }
}
