//! Doing a plan's runs, some at a time. Only those under way are in memory.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use donegate_core::digest::Digest;
use donegate_core::run::Status;
use donegate_runtime::driver::{Options, Update};
use donegate_runtime::runs::RunError;
use tokio_util::sync::CancellationToken;

use super::plan::{Cell, Header, about};
use super::trial::{confine, nobody};
use super::{Outcome, Plan, Report, Stopped, Trial};
use crate::{Control, ControlError, Result};

/// That of a main thread, where `donegate run` does the same work.
const STACK_BYTES: usize = 8 << 20;

/// How to go about an eval. It may differ when the eval is resumed.
#[derive(Clone)]
pub struct Conduct {
    pub jobs: NonZeroUsize,
    /// For all its runs, those before a resumption too.
    pub max_cost_usd: Option<f64>,
    /// Do not resume an earlier eval of the same plan.
    pub fresh: bool,
    /// For a gate: do not compare with the release that serves.
    pub alone: bool,
    pub cancel: CancellationToken,
    pub progress: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl Default for Conduct {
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
    /// `done` of the runs were judged before.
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
    conduct: Conduct,
    /// For the caller's wish, the cost cap, or a failure.
    stop: CancellationToken,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    next_cell: usize,
    spent_usd: f64,
}

impl Control {
    /// Runs what is left of the plan, and writes the report's page.
    pub async fn eval(&self, mut plan: Plan, conduct: Conduct) -> Result<Report> {
        plan.shuffle();
        let header = self.header(&plan, conduct.max_cost_usd.is_some())?;
        let (id, _lock) = self.enter_eval(&header, conduct.fresh).await?;
        let (mut done, mut spent_usd) = (0, 0.0);
        let count = |_, earlier: Outcome| {
            done += usize::from(earlier.is_judged());
            spent_usd += earlier.cost_usd.unwrap_or(0.0);
        };
        self.each_outcome(&id, count).await?;
        (conduct.progress)(Progress::Began { eval: &id, runs: header.cells(), done });
        let (stop, shared) = (conduct.cancel.child_token(), Mutex::default());
        let runner = Runner { control: self.clone(), id, plan, header, conduct, stop, shared };
        runner.spend(spent_usd);
        let runner = Arc::new(runner);
        runner.work_in_parallel().await?;
        let mut report = self.report(&runner.id).await?;
        if report.runs_left > 0 && runner.stop.is_cancelled() {
            let by_caller = runner.conduct.cancel.is_cancelled();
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
        let jobs = (0..self.conduct.jobs.get().min(self.header.cells())).map(|_| {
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
            let number = {
                let mut shared = self.shared();
                shared.next_cell += 1;
                shared.next_cell - 1
            };
            if number >= self.header.cells() || self.stop.is_cancelled() {
                return Ok(());
            }
            let earlier = self.control.outcomes_in(&self.id, number).await?;
            if !earlier.iter().any(Outcome::is_judged) {
                self.fill(number, &earlier).await?;
            }
        }
    }

    /// A run's id follows from its cell, so one that a crash cut off is found and goes on. So does
    /// one that ended in an error. One that was cancelled is over, and another takes its place.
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
        let (task, spent_usd) = (task.name.as_str(), self.shared().spent_usd);
        let ended = Progress::Ended { task, is_baseline: side > 0, outcome: &outcome, spent_usd };
        (self.conduct.progress)(ended);
        Ok(())
    }

    /// Takes one run's cost so far, and spends what is new of it.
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
        let mut shared = self.shared();
        shared.spent_usd += usd;
        if self.conduct.max_cost_usd.is_some_and(|cap| shared.spent_usd >= cap) {
            self.stop.cancel();
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
