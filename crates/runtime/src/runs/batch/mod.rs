//! Many tasks as one command. Each task gets one ordinary run, however often the command is cut off
//! and given again.

mod backlog;
mod local;
mod record;
mod schedule;

use std::fmt::Display;

use donegate_core::run::RunResult;
use tokio_util::sync::CancellationToken;

use super::RunError;
pub use backlog::{Backlog, Task};
pub use local::LocalDrivers;
pub use record::Bases;

/// Who drives a batch's runs: this process, or a server. A task is named by its place in the backlog.
pub trait Drivers {
    type Error: From<RunError> + Display;

    /// The server's address. The same backlog on another server is another batch.
    fn server(&self) -> Option<String>;

    fn repo(&self, task: usize) -> String;

    /// The task's own cost budget in US dollars. `None` if it calls no model.
    fn budget(&self, task: usize) -> Option<f64>;

    /// Gives each of `tasks` its base from `bases`, and adds those that are missing.
    fn share_bases(
        &mut self,
        batch: &str,
        tasks: &[usize],
        bases: &mut Bases,
    ) -> impl Future<Output = Result<(), Self::Error>>;

    fn find(&self, run: &str) -> impl Future<Output = Result<Option<RunResult>, Self::Error>>;

    /// One `key` never makes two runs. `budget` replaces the task's own. The run may still be under
    /// way when this returns.
    fn start(
        &self,
        task: usize,
        key: &str,
        budget: Option<f64>,
    ) -> impl Future<Output = Result<RunResult, Self::Error>>;

    fn resume(
        &self,
        task: usize,
        run: &RunResult,
        budget: Option<f64>,
    ) -> impl Future<Output = Result<RunResult, Self::Error>>;
}

pub struct BatchOptions<'a> {
    pub jobs: usize,
    /// For all the runs together, with what they spent before the batch was cut off.
    pub max_cost_usd: Option<f64>,
    /// Give every task a new run.
    pub fresh: bool,
    /// Give a new run to each task whose run failed, was cancelled or could not run.
    pub retry: bool,
    /// Do not wait for the runs that another process drives.
    pub detach: bool,
    /// Leaves the runs of this process interrupted, and those of a server going.
    pub cancel: CancellationToken,
    pub progress: &'a dyn Fn(BatchProgress),
}

pub enum BatchProgress<'a> {
    /// `left` tasks have work left.
    Began {
        tasks: &'a [Outcome],
        left: usize,
    },
    /// The task has its turn. This comes again with each look at a run of another process.
    Working(usize, &'a Outcome),
    Ended(usize, &'a Outcome),
}

/// How one task stands.
pub struct Outcome {
    pub name: String,
    /// `None` if it has not begun.
    pub run: Option<RunResult>,
    /// Why its run could not be started or followed.
    pub error: Option<String>,
    /// Whether the batch's cost cap stopped it, or kept it from beginning.
    pub is_at_cap: bool,
    /// What the cap does not count of its run's cost.
    pub settled_usd: f64,
}

impl Outcome {
    pub fn cost_usd(&self) -> f64 {
        self.run.as_ref().and_then(|run| run.usage.cost_usd).unwrap_or(0.0)
    }

    /// What it has spent toward the cap.
    pub fn spent_usd(&self) -> f64 {
        (self.cost_usd() - self.settled_usd).max(0.0)
    }
}
