//! The embedded driver. It performs what the run's state asks for, and commits each outcome
//! before anything acts on it.

mod agent;
pub(crate) mod crash;
mod executor;
mod options;
mod output;
mod perform;
mod preset;
mod provider;
mod replay;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_core::run::{Effect, Input, Record, RunResult, State, Steering};
use donegate_host::reporter::{Report, Reporter};
use donegate_store::{Log, Store, StoreError};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::error::Result;
use crate::execution::{ExecutionError, RunConfig};
use crate::telemetry::{self, Tracer};
pub use agent::AttemptContext;
use executor::Executor;
pub use options::{Asker, Options, ProgramAgent, Script, Update, Watcher};
pub(crate) use output::output_path;
pub use output::read_output;
pub(crate) use preset::require_program;
pub(crate) use replay::replay;
pub use replay::{Divergence, Replayed};

/// How often a live run looks for steering from other processes.
const INBOX_POLL: Duration = Duration::from_millis(100);
/// The same with a shared database, which all the runs of a fleet poll.
const SHARED_INBOX_POLL: Duration = Duration::from_millis(500);

pub(crate) struct Driver {
    store: Store,
    log: Log,
    executor: Arc<Executor>,
    reports: mpsc::Receiver<Report>,
    tasks: JoinSet<Result<Input, ExecutionError>>,
    under_way: BTreeMap<Effect, AbortHandle>,
}

impl Driver {
    /// Fails on what is wrong with the settings, before anything is logged.
    pub(crate) fn new(
        store: Store,
        mut log: Log,
        config: RunConfig,
        options: Options,
    ) -> Result<Self> {
        let (sender, reports) = mpsc::channel(16);
        let executor = Executor::new(config, log.state(), options, Reporter(sender))?;
        log.mark_driven();
        Ok(Self {
            store,
            log,
            executor,
            reports,
            tasks: JoinSet::new(),
            under_way: BTreeMap::new(),
        })
    }

    /// Fails as starting a driver for the run would, without taking the run.
    pub(crate) fn check(config: RunConfig, state: &State, options: &Options) -> Result<()> {
        telemetry::check(&config.env)?;
        Executor::new(config, state, options.clone(), Reporter(mpsc::channel(1).0)).map(drop)
    }

    /// Runs until the run finishes or has to wait. No process of the run outlives this.
    pub(crate) async fn drive(mut self, first: Vec<Input>) -> Result<RunResult> {
        let tracer = Tracer::start(&self.store, &self.executor.config.env, self.log.state())?;
        // Boxed, or callers' futures nest deeper than the compiler allows.
        let outcome = Box::pin(self.work(first)).await;
        self.tasks.shutdown().await;
        let finished = outcome.is_ok() && self.log.state().stop_reason().is_some();
        self.executor.close(finished).await;
        if outcome.is_ok() && self.log.state().is_active() {
            self.log.queue([]).await?;
        }
        let state = self.log.close().await;
        if let Some(tracer) = tracer {
            tracer.finish().await;
        }
        outcome.map(|()| state.result())
    }

    async fn work(&mut self, first: Vec<Input>) -> Result<()> {
        self.commit(first).await?;
        self.read_inbox().await?;
        let is_shared = self.executor.config.has_shared_database;
        let mut inbox = interval(if is_shared { SHARED_INBOX_POLL } else { INBOX_POLL });
        inbox.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let cancel = self.executor.options.cancel.clone();
        while self.log.state().is_active() {
            self.reconcile()?;
            if self.under_way.is_empty() {
                break;
            }
            let state = self.log.state();
            let left =
                state.deadline().map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
            let input = tokio::select! {
                biased;
                () = cancel.cancelled(), if !state.is_stopping() => {
                    Input::Steer(Steering::Cancel { by: self.executor.options.by.clone() })
                }
                _ = inbox.tick() => {
                    self.read_inbox().await?;
                    continue;
                }
                Some(Report { input, answer }) = self.reports.recv() => {
                    // Nobody listens if the effect has been cancelled meanwhile.
                    if !answer.is_closed() {
                        let _ = answer.send(self.commit(vec![input]).await?);
                    }
                    continue;
                }
                Some(ended) = self.tasks.join_next_with_id() => {
                    let (task, outcome) = ended.unwrap_or_else(|it| (it.id(), Err(it.into())));
                    if self.under_way.extract_if(.., |_, handle| handle.id() == task).count() == 0 {
                        continue;
                    }
                    match outcome {
                        // An outage is not the run's fault. Leave the run resumable, as a crash
                        // would.
                        Err(error) if error.is_outage() => return Err(error.into()),
                        outcome => outcome.unwrap_or_else(|it| Input::Broke { message: it.to_string() }),
                    }
                }
                () = sleep(left.unwrap_or_default() + Duration::from_millis(1)), if left.is_some() => Input::Tick,
            };
            self.commit(vec![input]).await?;
        }
        Ok(())
    }

    /// Starts the pending effects that are not under way, and cancels those no longer pending.
    fn reconcile(&mut self) -> Result<()> {
        let state = self.log.state();
        let pending = state.pending();
        if pending.is_empty() {
            return Err(ExecutionError::Missing("next step").into());
        }
        let unwanted = self.under_way.extract_if(.., |effect, _| !pending.contains(effect));
        unwanted.for_each(|(_, task)| task.abort());
        let is_leaving = self.executor.options.leave.is_cancelled();
        for effect in pending.into_iter().filter(|effect| !(is_leaving && effect.can_wait())) {
            if !self.under_way.contains_key(&effect) {
                let work = perform::start(self.executor.clone(), state, effect)?;
                let config = self.executor.config.clone();
                let task = self.tasks.spawn(async move {
                    crash::point(&config.env);
                    let outcome = work.await;
                    crash::point(&config.env);
                    outcome
                });
                self.under_way.insert(effect, task);
            }
        }
        Ok(())
    }

    async fn commit(&mut self, inputs: Vec<Input>) -> Result<Vec<Record>> {
        let inputs = self.executor.config.secrets.redact_in(inputs).map_err(StoreError::from)?;
        crash::point(&self.executor.config.env);
        let records = self.log.commit(inputs).await?;
        crash::point(&self.executor.config.env);
        self.executor.options.show(Update::Logged(&records, self.log.state()));
        Ok(records)
    }

    async fn read_inbox(&mut self) -> Result<()> {
        // A stopping run cannot act on a message. The sender resumes the run once it has finished.
        if self.log.state().is_stopping() {
            return Ok(());
        }
        let records = self.log.read_inbox().await?;
        if !records.is_empty() {
            self.executor.options.show(Update::Logged(&records, self.log.state()));
        }
        Ok(())
    }
}
