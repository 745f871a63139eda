//! Doing a plan's runs, some at a time. Only those under way are in memory.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use donegate_core::digest::Digest;
use donegate_core::run::Status;
use donegate_runtime::driver::{Options, Update};
use donegate_runtime::runs::RunError;
use tokio_util::sync::CancellationToken;

use super::plan::{Cell, Header, about};
use super::trial::{confine, nobody};
use super::{Outcome, Plan, Report, Stopped, Trial};
use crate::{Control, ControlError, Result};

/// The stack size of a main thread, on which `donegate run` does the same work.
const STACK_BYTES: usize = 8 << 20;

/// Options that may differ when an eval is resumed.
#[derive(Clone)]
pub struct EvalOptions {
    pub jobs: NonZeroUsize,
    /// The cap for all of the eval's runs, including those before it was resumed.
    pub max_cost_usd: Option<f64>,
    /// Do not resume an earlier eval of the same plan.
    pub fresh: bool,
    /// For a gate: do not compare with the release that serves.
    pub alone: bool,
    pub cancel: CancellationToken,
    pub progress: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl Default for EvalOptions {
    fn default() -> Self {
        Self {
            jobs: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            max_cost_usd: None,
            fresh: false,
            alone: false,
            cancel: CancellationToken::new(),
            progress: Arc::new(|_| ()),
        }
    }
}

pub enum Progress<'a> {
    /// `done` counts the runs that were judged before the eval was resumed.
    Began {
        eval: &'a str,
        runs: usize,
        done: usize,
    },
    Ended {
        task: &'a str,
        is_baseline: bool,
        outcome: &'a Outcome,
        spent_usd: f64,
    },
}

struct Runner {
    control: Control,
    id: String,
    plan: Plan,
    header: Header,
    options: EvalOptions,
    /// Cancelled by the caller, at the cost cap, or when a job fails.
    stop: CancellationToken,
    next_cell: AtomicUsize,
    spent_usd: Mutex<f64>,
}

impl Control {
    /// Runs what is left of the plan, and writes the report's page.
    pub async fn eval(&self, mut plan: Plan, options: EvalOptions) -> Result<Report> {
        plan.shuffle();
        let header = self.header(&plan, options.max_cost_usd.is_some())?;
        let (id, _lock) = self.enter_eval(&header, options.fresh).await?;
        let (mut done, mut spent_usd) = (0, 0.0);
        let count = |_, earlier: Outcome| {
            done += usize::from(earlier.is_judged());
            spent_usd += earlier.cost_usd.unwrap_or(0.0);
        };
        self.each_outcome(&id, count).await?;
        (options.progress)(Progress::Began { eval: &id, runs: header.cells(), done });
        let (control, stop, next_cell) = (self.clone(), options.cancel.child_token(), 0.into());
        let runner =
            Runner { control, id, plan, header, options, stop, next_cell, spent_usd: 0.0.into() };
        runner.spend(spent_usd);
        let runner = Arc::new(runner);
        runner.work_in_parallel().await?;
        let mut report = self.report(&runner.id).await?;
        if report.runs_left > 0 && runner.stop.is_cancelled() {
            let by_caller = runner.options.cancel.is_cancelled();
            report.stopped = Some(if by_caller { Stopped::Cancelled } else { Stopped::CostCap });
        }
        report.write_page(&report.page)?;
        if report.is_complete() {
            self.close_eval(&runner.id).await?;
        }
        Ok(report)
    }
}

impl Runner {
    /// Each job has a thread, since a mode's future need not be `Send`. All share the caller's
    /// runtime, to which the database's connections belong.
    async fn work_in_parallel(self: &Arc<Self>) -> Result<()> {
        let jobs = (0..self.options.jobs.get().min(self.header.cells())).map(|_| {
            let (runner, (sender, ended)) = (self.clone(), tokio::sync::oneshot::channel());
            let runtime = tokio::runtime::Handle::current();
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let started = thread.spawn(move || {
                // Unless it is disarmed, a failure or a panic stops the other jobs.
                let others = runner.stop.clone().drop_guard();
                let done = runtime.block_on(runner.work());
                let _ = sender.send(done.map(|()| drop(others.disarm())));
            });
            if started.is_err() {
                self.stop.cancel();
            }
            async move {
                started.map_err(|error| {
                    ControlError::WrongCall(format!("cannot start a job: {error}. Lower --jobs"))
                })?;
                ended.await.map_err(ControlError::bug)?
            }
        });
        futures::future::join_all(jobs).await.into_iter().collect()
    }

    async fn work(self: &Arc<Self>) -> Result<()> {
        loop {
            let number = self.next_cell.fetch_add(1, Ordering::Relaxed);
            if number >= self.header.cells() || self.stop.is_cancelled() {
                return Ok(());
            }
            let earlier = self.control.outcomes_in(&self.id, number).await?;
            if !earlier.iter().any(Outcome::is_judged) {
                self.fill(number, &earlier).await?;
            }
        }
    }

    /// A run's id derives from its cell, so a run that crashed or ended in an error is found and
    /// resumed. A cancelled run is over, and a new one takes its place.
    async fn fill(self: &Arc<Self>, number: usize, earlier: &[Outcome]) -> Result<()> {
        let Cell { round, task, arm: side } = self.header.cell(number);
        let task = &self.plan.suite.tasks[task];
        let arm = self.plan.arms().nth(side).unwrap_or(&self.plan.candidate);
        let cancelled = earlier.iter().filter(|it| it.status == Status::Cancelled).count();
        let id = Digest::of(format!("{} {number} {cancelled}", self.id)).short();
        let charged = earlier.iter().find(|it| it.run_id == id).and_then(|it| it.cost_usd);
        let meter = self.meter(charged.unwrap_or(0.0));
        let mut settings = self.control.settings_for(task, arm)?;
        confine(&mut settings, &self.id, self.plan.seed_of(task, round));
        let live = meter.clone();
        let options = Options {
            watcher: Some(Arc::new(move |update| {
                if let Update::Logged(_, state) = update {
                    live(state.usage().cost_usd);
                }
            })),
            cancel: self.stop.child_token(),
            asker: Some(nobody()),
            ..Options::default()
        };
        let trial = Trial { runs: self.control.runs.clone(), id: id.clone(), settings, options };
        let outcome = match arm.mode.run(trial).await {
            Ok(outcome) => outcome,
            Err(ControlError::Run(RunError::Interrupted)) => return Ok(()),
            Err(ControlError::Run(error)) if error.is_wrong_call() => {
                return Err(about(task, error));
            }
            Err(ControlError::Run(error)) if !matches!(error, RunError::Store(_)) => {
                Outcome::error(&id, &error.to_string())
            }
            Err(error) => return Err(error),
        };
        meter(outcome.cost_usd);
        self.control.keep_outcome(&self.id, number, &outcome).await?;
        let (task, spent_usd) =
            (task.name.as_str(), *self.spent_usd.lock().unwrap_or_else(PoisonError::into_inner));
        let ended = Progress::Ended { task, is_baseline: side > 0, outcome: &outcome, spent_usd };
        (self.options.progress)(ended);
        Ok(())
    }

    /// Returns a callback that takes one run's total cost so far, and spends the increase.
    fn meter(self: &Arc<Self>, charged: f64) -> Arc<dyn Fn(Option<f64>) + Send + Sync> {
        let (runner, charged) = (self.clone(), Mutex::new(charged));
        Arc::new(move |cost| {
            let mut charged = charged.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(cost) = cost.filter(|cost| *cost > *charged) {
                runner.spend(cost - std::mem::replace(&mut *charged, cost));
            }
        })
    }

    fn spend(&self, usd: f64) {
        let mut spent = self.spent_usd.lock().unwrap_or_else(PoisonError::into_inner);
        *spent += usd;
        if self.options.max_cost_usd.is_some_and(|cap| *spent >= cap) {
            self.stop.cancel();
        }
    }
}
