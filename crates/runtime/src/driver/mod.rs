//! The embedded driver. It performs what the run's state asks for, and commits each outcome
//! before anything acts on it.

mod bench;
mod command_agent;
mod crash;
mod desk;
mod options;
mod perform;
mod preset;
mod provider;
mod replay;
mod saving;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_core::run::{Effect, Input, Record, RunResult, State, Steering};
use donegate_core::settings::Settings;
use donegate_host::reporter::{Report, Reporter};
use donegate_store::{Log, StoreError};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::runs::{Result, RunError, Runs};
use crate::telemetry::Tracer;
pub(crate) use bench::{Bench, Facts};
pub(crate) use command_agent::Brief;
pub(crate) use desk::{Desk, DeskError, MOST_FILE_BYTES};
pub use options::{Asker, Options, Script, Update, Watcher};
pub(crate) use preset::require_program;
pub use replay::{Divergence, Replayed};
pub(crate) use saving::{first_change, sources_among};

/// How often a live run looks for steering from other processes.
const INBOX_POLL: Duration = Duration::from_millis(100);
/// The same where the runs of a whole fleet ask one server.
const SHARED_INBOX_POLL: Duration = Duration::from_millis(500);

/// Fails as a driver for the run would, without taking it.
pub(crate) fn require_bench(runs: &Runs, state: &State, options: &Options) -> Result<()> {
    crate::telemetry::check(&runs.env)?;
    let reporter = Reporter(mpsc::channel(1).0);
    Bench::new(runs, state, &state.settings, options.clone(), reporter).map(drop)
}

pub(crate) struct Driver {
    log: Log,
    bench: Arc<Bench>,
    reports: mpsc::Receiver<Report>,
    tasks: JoinSet<Result<Input>>,
    under_way: BTreeMap<Effect, AbortHandle>,
}

impl Driver {
    /// Fails on what is wrong with the settings, before anything is logged.
    pub(crate) fn new(
        runs: &Runs,
        mut log: Log,
        settings: &Settings,
        options: Options,
    ) -> Result<Self> {
        let (line, reports) = mpsc::channel(16);
        let bench = Bench::new(runs, log.state(), settings, options, Reporter(line))?;
        log.mark_driven();
        Ok(Self {
            log,
            bench: Arc::new(bench),
            reports,
            tasks: JoinSet::new(),
            under_way: BTreeMap::new(),
        })
    }

    /// Runs until the run finishes or has to wait. No process of the run outlives this.
    pub(crate) async fn drive(mut self, first: Vec<Input>) -> Result<RunResult> {
        let tracer = Tracer::start(&self.bench.runs, &self.bench.id, self.log.state().seq)?;
        // Boxed, or callers' futures nest deeper than the compiler allows.
        let outcome = Box::pin(self.work(first)).await;
        self.tasks.shutdown().await;
        let finished = outcome.is_ok() && self.log.state().stop_reason().is_some();
        self.bench.close(finished).await;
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
        let is_shared = self.bench.runs.store.database().is_shared();
        let mut inbox = interval(if is_shared { SHARED_INBOX_POLL } else { INBOX_POLL });
        inbox.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let cancel = self.bench.options.cancel.clone();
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
                () = cancel.cancelled(), if !state.is_stopping() => Input::Steer(Steering::Cancel),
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
                    let (task, outcome) = ended.unwrap_or_else(|it| (it.id(), Err(RunError::Bug(it.to_string()))));
                    if self.under_way.extract_if(.., |_, handle| handle.id() == task).count() == 0 {
                        continue;
                    }
                    match outcome {
                        // The run is not at fault. It stays as a crash would leave it.
                        Err(error) if error.is_outage() => return Err(error),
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
            return Err(RunError::lacks("next step"));
        }
        let unwanted = self.under_way.extract_if(.., |effect, _| !pending.contains(effect));
        unwanted.for_each(|(_, task)| task.abort());
        let is_leaving = self.bench.options.leave.is_cancelled();
        for effect in pending.into_iter().filter(|effect| !(is_leaving && effect.can_wait())) {
            if !self.under_way.contains_key(&effect) {
                let work = perform::start(self.bench.clone(), state, effect)?;
                let bench = self.bench.clone();
                let task = self.tasks.spawn(async move {
                    crash::point(&bench.runs.env);
                    let outcome = work.await;
                    crash::point(&bench.runs.env);
                    outcome
                });
                self.under_way.insert(effect, task);
            }
        }
        Ok(())
    }

    async fn commit(&mut self, inputs: Vec<Input>) -> Result<Vec<Record>> {
        let inputs = self.bench.secrets.redact_in(inputs).map_err(StoreError::from)?;
        crash::point(&self.bench.runs.env);
        let records = self.log.commit(inputs).await?;
        crash::point(&self.bench.runs.env);
        self.bench.show(Update::Logged(&records, self.log.state()));
        Ok(records)
    }

    async fn read_inbox(&mut self) -> Result<()> {
        // It could no longer act on a message. The sender takes the run up once it has finished.
        if self.log.state().is_stopping() {
            return Ok(());
        }
        let records = self.log.read_inbox().await?;
        if !records.is_empty() {
            self.bench.show(Update::Logged(&records, self.log.state()));
        }
        Ok(())
    }
}
