//! Which task goes next, and with how much of the batch's money.
//!
//! The cap is kept by the runs' own budgets. A run begins once its whole budget is free, or, when
//! no other run can spend, with what is left. Once a run has shown what a task costs, a share that
//! is ample for that will do too, so that more can work at once.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use donegate_core::digest::Digest;
use donegate_core::run::{RunResult, Status, StopReason};
use donegate_store::StoreError;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::backlog::Origin;
use super::record::{Entry, Record, RecordFile};
use super::{Backlog, BatchOptions, BatchProgress, Drivers, Outcome};
use crate::runs::RunError;

/// How often to look at a run that another process drives.
const POLL: Duration = Duration::from_millis(500);

struct Batch<'a, E> {
    options: &'a BatchOptions<'a>,
    file: RecordFile,
    record: Record,
    /// Each task's name in the record.
    keys: Vec<String>,
    tasks: Vec<Outcome>,
    /// The tasks that have their turn, and what each may spend.
    working: BTreeMap<usize, Grant>,
    first_error: Option<E>,
}

#[derive(Clone, Copy)]
enum Grant {
    /// The run's own budget, if it calls a model.
    Whole(Option<f64>),
    /// Less than that, to leave some for others. If it runs out, the task waits for more.
    Share(f64),
    /// All that is left.
    Part(f64),
}

impl Grant {
    fn budget(self) -> Option<f64> {
        match self {
            Self::Whole(budget) => budget,
            Self::Share(budget) | Self::Part(budget) => Some(budget),
        }
    }
}

enum Step {
    Start { key: String, budget: Option<f64> },
    Resume { run: Box<RunResult>, budget: Option<f64> },
    Look { run: String },
}

impl Backlog {
    /// Does what is left of the batch. The outcomes are in the order of the tasks.
    pub async fn work<D: Drivers>(
        &self,
        home: &Path,
        mut drivers: D,
        options: &BatchOptions<'_>,
    ) -> Result<Vec<Outcome>, D::Error> {
        let name = self.name(&drivers);
        let file = RecordFile::lock(home, &name).await?;
        let (record, keys) = (file.load()?, self.keys(&drivers));
        let (tasks, working) = (Vec::new(), BTreeMap::new());
        let mut batch = Batch { options, file, record, keys, tasks, working, first_error: None };
        let queue = batch.recall(self, &drivers).await?;
        (options.progress)(BatchProgress::Began { tasks: &batch.tasks, left: queue.len() });

        let has_files = |task: &usize| batch.tasks[*task].run.iter().any(|it| it.tree.is_some());
        let new = Vec::from_iter(queue.iter().copied().filter(|task| !has_files(task)));
        let shared = drivers.share_bases(&name, &new, &mut batch.record.bases);
        let shared = options.cancel.run_until_cancelled(shared).await;
        shared.unwrap_or_else(|| Err(RunError::Interrupted.into()))?;
        batch.file.save(&batch.record)?;

        let worked = options.cancel.run_until_cancelled(batch.work(&drivers, queue)).await;
        let is_whole = worked.transpose()?.is_some();
        for task in Vec::from_iter(batch.working.keys().copied()) {
            if let Ok(Some(run)) = drivers.find(&batch.entry(task).run).await {
                batch.tasks[task].run = Some(run);
            }
        }
        if is_whole && !batch.tasks.iter().any(|task| task.is_at_cap) {
            batch.settle()?;
        }
        match batch.first_error {
            Some(error) if batch.tasks.iter().all(|task| task.run.is_none()) => Err(error),
            _ => Ok(batch.tasks),
        }
    }

    fn name(&self, drivers: &impl Drivers) -> String {
        let origin = match &self.origin {
            // Each task file may name a repository of its own.
            Origin::Files(path) => format!("files {}", path.display()),
            Origin::List(path) => format!("list {} {}", path.display(), drivers.repo(0)),
            Origin::Label(label) => format!("label {label} {}", drivers.repo(0)),
        };
        Digest::of(format!("{} {origin}", drivers.server().unwrap_or_default())).short()
    }

    /// A goal that is listed twice is two tasks.
    fn keys(&self, drivers: &impl Drivers) -> Vec<String> {
        let (mut keys, mut seen) = (Vec::new(), BTreeMap::<String, u32>::new());
        for (number, task) in self.tasks.iter().enumerate() {
            let key = Digest::of(format!("{} {}", task.content, drivers.repo(number))).short();
            let count = seen.entry(key.clone()).or_default();
            *count += 1;
            keys.push(format!("{key}-{count}"));
        }
        keys
    }
}

impl<E: From<RunError> + std::fmt::Display> Batch<'_, E> {
    fn entry(&mut self, task: usize) -> &mut Entry {
        self.record.tasks.entry(self.keys[task].clone()).or_insert_with(Entry::for_new_run)
    }

    /// Finds each task's run, and returns the tasks that have work left.
    async fn recall(
        &mut self,
        backlog: &Backlog,
        drivers: &impl Drivers<Error = E>,
    ) -> Result<VecDeque<usize>, E> {
        let mut queue = VecDeque::new();
        for (number, task) in backlog.tasks.iter().enumerate() {
            let mut run = match self.record.tasks.get(&self.keys[number]) {
                Some(entry) if !self.options.fresh => drivers.find(&entry.run).await?,
                _ => None,
            };
            let was_capped =
                self.entry(number).is_capped && run.as_ref().is_some_and(is_out_of_money);
            let is_replaced = run.as_ref().is_some_and(|run| match run.status {
                // No agent has worked, and the cause may lie in settings that a run cannot change.
                Status::Error if run.attempts == 0 => true,
                Status::Error | Status::Cancelled => self.options.retry,
                Status::Failed => self.options.retry && !was_capped,
                _ => false,
            });
            if is_replaced || self.options.fresh {
                (*self.entry(number), run) = (Entry::for_new_run(), None);
            }
            let goes_on =
                |run: &RunResult| run.stop_reason.is_none() || run.status == Status::Error;
            if was_capped || run.as_ref().is_none_or(goes_on) {
                queue.push_back(number);
            }
            let (name, settled_usd) = (task.name.clone(), self.entry(number).settled_usd);
            self.tasks.push(Outcome { name, run, error: None, is_at_cap: false, settled_usd });
        }
        // With no work built on them, the old bases would only hide what the user has mended since.
        if !self.tasks.iter().flat_map(|task| &task.run).any(|run| run.attempts > 0) {
            self.record.bases.clear();
        }
        Ok(queue)
    }

    async fn work(
        &mut self,
        drivers: &impl Drivers<Error = E>,
        mut queue: VecDeque<usize>,
    ) -> Result<(), E> {
        let mut steps = FuturesUnordered::new();
        loop {
            while let Some(task) =
                queue.front().copied().filter(|_| steps.len() < self.options.jobs)
            {
                let places = queue.len().min(self.options.jobs - steps.len());
                match self.grant(task, drivers.budget(task), places) {
                    Some(grant) => steps.push(take(drivers, task, self.begin(task, grant)?)),
                    None if self.may_spend() => break,
                    None => self.tasks[task].is_at_cap = true,
                }
                queue.pop_front();
            }
            let Some((task, outcome)) = steps.next().await else { return Ok(()) };
            if let Some(step) = self.note(task, outcome, &mut queue)? {
                steps.push(take(drivers, task, step));
            }
        }
    }

    /// Whether a run is under way that calls a model.
    fn may_spend(&self) -> bool {
        self.working.values().any(|grant| grant.budget().is_some())
    }

    /// `None` if the cap leaves nothing for the task now. `places` tasks could begin.
    fn grant(&self, task: usize, own: Option<f64>, places: usize) -> Option<Grant> {
        let (Some(cap), Some(budget)) = (self.options.max_cost_usd, own) else {
            return Some(Grant::Whole(own));
        };
        let claims = self.tasks.iter().enumerate().map(|(number, it)| {
            let granted = self.working.get(&number).and_then(|grant| grant.budget());
            it.spent_usd().max(granted.unwrap_or(0.0) - it.settled_usd)
        });
        let (free, used) = (cap - claims.sum::<f64>(), self.tasks[task].cost_usd());
        // What a run could not make do with would only start more runs that stop at once.
        if self.tasks.iter().any(|it| it.is_at_cap) {
            None
        } else if let Some(share) = self.share(task, free, places).filter(|it| *it < budget) {
            Some(Grant::Share(share))
        } else if used + free >= budget {
            Some(Grant::Whole(own))
        } else {
            (free > 0.0 && !self.may_spend()).then_some(Grant::Part(used + free))
        }
    }

    /// For a new run: an equal part of what is free, and at least twice the cost of the dearest run.
    fn share(&self, task: usize, free: f64, places: usize) -> Option<f64> {
        let has_ended = |it: &&Outcome| it.run.iter().any(|run| run.stop_reason.is_some());
        let costs = self.tasks.iter().filter(has_ended).map(Outcome::cost_usd);
        let ample = 2.0 * costs.fold(0.0, f64::max);
        (self.tasks[task].run.is_none() && ample > 0.0 && free >= ample)
            .then(|| ample.max(free / places as f64))
    }

    fn begin(&mut self, task: usize, grant: Grant) -> Result<Step, RunError> {
        let is_set = self.options.max_cost_usd.is_some() || self.entry(task).is_capped;
        let budget = grant.budget().filter(|_| is_set);
        if !matches!(grant, Grant::Whole(_)) {
            self.entry(task).is_capped = true;
            self.file.save(&self.record)?;
        }
        self.working.insert(task, grant);
        (self.options.progress)(BatchProgress::Working(task, &self.tasks[task]));
        Ok(match self.tasks[task].run.clone() {
            Some(run) => Step::Resume { run: Box::new(run), budget },
            None => Step::Start { key: self.entry(task).key.clone(), budget },
        })
    }

    /// Records what a step gave, and returns the task's next step unless its turn is over.
    fn note(
        &mut self,
        task: usize,
        outcome: Result<RunResult, E>,
        queue: &mut VecDeque<usize>,
    ) -> Result<Option<Step>, E> {
        match outcome {
            Ok(run) => {
                let had_all = matches!(self.working.get(&task), Some(Grant::Whole(_)));
                let (id, is_over) = (run.run_id.clone(), run.stop_reason.is_some());
                let entry = self.entry(task);
                let is_capped = entry.is_capped && !(had_all && is_over);
                if entry.run != id || entry.is_capped != is_capped {
                    (entry.run, entry.is_capped) = (id.clone(), is_capped);
                    self.file.save(&self.record)?;
                }
                let is_followed = is_under_way(&run) && !self.options.detach;
                self.tasks[task].is_at_cap = is_capped && is_out_of_money(&run);
                self.tasks[task].run = Some(run);
                if is_followed {
                    (self.options.progress)(BatchProgress::Working(task, &self.tasks[task]));
                    return Ok(Some(Step::Look { run: id }));
                }
            }
            Err(error) => {
                self.tasks[task].error = Some(error.to_string());
                self.first_error.get_or_insert(error);
            }
        }
        let had_share = matches!(self.working.remove(&task), Some(Grant::Share(_)));
        if had_share && std::mem::take(&mut self.tasks[task].is_at_cap) {
            queue.push_front(task);
        } else {
            (self.options.progress)(BatchProgress::Ended(task, &self.tasks[task]));
        }
        Ok(None)
    }

    /// Every task has had its turn. Tasks that are added later get a new base and a new cap.
    fn settle(&mut self) -> Result<(), RunError> {
        for task in 0..self.tasks.len() {
            self.entry(task).settled_usd = self.tasks[task].cost_usd();
        }
        self.record.bases.clear();
        self.file.save(&self.record)
    }
}

async fn take<D: Drivers>(
    drivers: &D,
    task: usize,
    step: Step,
) -> (usize, Result<RunResult, D::Error>) {
    // Boxed, or callers' futures nest deeper than the compiler allows.
    let outcome = match step {
        Step::Start { key, budget } => Box::pin(drivers.start(task, &key, budget)).await,
        Step::Resume { run, budget } => Box::pin(drivers.resume(task, &run, budget)).await,
        Step::Look { run } => {
            tokio::time::sleep(POLL).await;
            let found = drivers.find(&run).await;
            let gone = RunError::Store(StoreError::UnknownRun(run));
            found.and_then(|found| found.ok_or_else(|| gone.into()))
        }
    };
    (task, outcome)
}

fn is_out_of_money(run: &RunResult) -> bool {
    run.stop_reason == Some(StopReason::CostUsd)
}

/// A server takes its runs up again by itself, after a crash or a person's decision.
fn is_under_way(run: &RunResult) -> bool {
    match run.status {
        Status::Running => true,
        Status::Interrupted => run.submitter.is_some(),
        Status::Waiting => run.submitter.is_some() && run.waiting_on.is_empty(),
        _ => false,
    }
}
