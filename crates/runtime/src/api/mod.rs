//! The promised Rust API.

#![warn(missing_docs, missing_debug_implementations)]

mod agent;
mod attempt;
mod error;
mod record;
mod task;

use std::fmt;
use std::path::Path;

use donegate_host::environment::{Environment, state_folder};

use crate::driver::Options;
use crate::execution::{blocking, patch_of};
use crate::runs::{RunError, Runs};
use agent::options_with;
pub use agent::{Agent, Claim};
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
        Self::open_at(&state_folder(&env).ok_or_else(none).map_err(Error::of_run)?, env).await
    }

    /// Uses this state folder, and these variables in place of the process's own.
    pub async fn open_at(
        folder: &Path,
        env: impl IntoIterator<Item = (std::ffi::OsString, std::ffi::OsString)>,
    ) -> Result<Self, Error> {
        let folder = task::working_folder().map_err(Error::of_run)?.join(folder);
        let runs = Runs::open(&folder, env.into_iter().collect()).await;
        Ok(Self { runs: runs.map_err(Error::of_run)? })
    }

    /// Runs the agent that the task's settings name, until the run finishes or has to wait.
    ///
    /// A run that ends without a pass is no error: see [`RunResult::success`].
    pub async fn run(&self, task: &Task) -> Result<RunResult, Error> {
        self.start(task, Options::default()).await
    }

    /// As [`run`](Self::run), with an agent of your own.
    pub async fn run_with(&self, task: &Task, agent: impl Agent) -> Result<RunResult, Error> {
        self.start(task, options_with(agent)).await
    }

    /// Resumes a run that was interrupted or is waiting.
    pub async fn resume(&self, run_id: &str) -> Result<RunResult, Error> {
        self.go_on(run_id, Options::default()).await
    }

    /// Resumes a run that was started by [`run_with`](Self::run_with).
    pub async fn resume_with(&self, run_id: &str, agent: impl Agent) -> Result<RunResult, Error> {
        self.go_on(run_id, options_with(agent)).await
    }

    /// A run's current status and result.
    pub async fn result(&self, run_id: &str) -> Result<RunResult, Error> {
        let result = self.runs.store.result(&self.find(run_id).await?).await;
        result.map(RunResult).map_err(Error::of_run)
    }

    /// A run's events so far, in order.
    pub async fn events(&self, run_id: &str) -> Result<Vec<Event>, Error> {
        let records = self.runs.store.records(&self.find(run_id).await?).await;
        Ok(records.map_err(Error::of_run)?.iter().map(Event::of).collect())
    }

    /// A run's change, as a patch for `git apply`.
    pub async fn diff(&self, run_id: &str) -> Result<Vec<u8>, Error> {
        let state = self.runs.store.state(&self.find(run_id).await?).await;
        let (runs, state) = (self.runs.clone(), state.map_err(Error::of_run)?);
        let diff = move || {
            let (base, changes) = runs.files(&state).map_err(Error::of_run)?;
            patch_of(&base, &changes).map_err(Error::of_run)
        };
        blocking(diff).await.map_err(Error::of_run)?
    }

    async fn start(&self, task: &Task, options: Options) -> Result<RunResult, Error> {
        let settings = task.settings(&self.runs).map_err(Error::of_run)?;
        self.runs.start(settings, options).await.map(RunResult).map_err(Error::of_run)
    }

    async fn go_on(&self, run_id: &str, options: Options) -> Result<RunResult, Error> {
        let result = self.runs.resume(&self.find(run_id).await?, &[], options).await;
        result.map(RunResult).map_err(Error::of_run)
    }

    async fn find(&self, run_id: &str) -> Result<String, Error> {
        self.runs.store.find(run_id).await.map_err(Error::of_run)
    }
}

/// Leaves out the variables, which hold keys.
impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("folder", &self.runs.home).finish_non_exhaustive()
    }
}
