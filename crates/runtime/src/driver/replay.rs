//! Doing a run's work again, with the recorded replies in place of a model.
//!
//! Each effect that stayed inside the sandbox is performed again, and its outcome is compared with
//! the log. No effect outside the sandbox is repeated.

use std::collections::BTreeMap;
use std::sync::Arc;

use donegate_core::agent::{Access, CallRef, ToolOutput};
use donegate_core::digest::Digest;
use donegate_core::run::{Effect, Event, Input, Record, Settled, State, Worker};
use donegate_core::verdict::Verification;
use donegate_host::reporter::Reporter;
use donegate_workspace::ChangeSet;
use serde::Serialize;

use super::{Executor, Options, Update, perform};
use crate::error::RunError;
use crate::execution::{ExecutionError, Result, RunConfig, Work, patch_of};

#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    /// Tool calls, attempts and verifications that were done again.
    pub repeated: u32,
    /// Calls with effects outside the sandbox, whose results were taken from the log.
    pub not_repeated: u32,
    pub divergence: Option<Divergence>,
}

#[derive(Debug, Serialize)]
pub struct Divergence {
    /// The event that the replay contradicts.
    pub seq: u64,
    pub step: u32,
    pub what: String,
    pub recorded: String,
    pub replayed: String,
}

/// What differs, its recorded value, and its replayed value.
type Difference = Option<(String, String, String)>;

struct Replay {
    executor: Arc<Executor>,
    state: State,
    /// Each open call's tree and work, taken from the state in which the call started.
    started: BTreeMap<CallRef, (Option<Digest>, Work)>,
    outcome: Replayed,
}

/// Replays the `records` of run `id`. `config` has an id of its own, to own the scratch space.
pub(crate) async fn replay(
    id: &str,
    records: &[Record],
    config: RunConfig,
    options: Options,
) -> Result<Replayed, RunError> {
    let (state, cancel) = (State::new(id.into()), options.cancel.clone());
    let reporter = Reporter(tokio::sync::mpsc::channel(1).0);
    let executor = Executor::new(config, &state, options, reporter)?;
    let mut replay =
        Replay { executor, state, started: BTreeMap::new(), outcome: Replayed::default() };
    let ended = cancel.run_until_cancelled(replay.through(records)).await;
    drop(replay.started);
    replay.executor.close(true).await;
    ended.ok_or(RunError::Interrupted)??;
    Ok(replay.outcome)
}

impl Replay {
    async fn through(&mut self, records: &[Record]) -> Result<()> {
        for record in records {
            if let Some((what, recorded, replayed)) = self.repeat(&record.event).await? {
                let (seq, step) = (record.seq, self.state.usage().steps);
                self.outcome.divergence = Some(Divergence { seq, step, what, recorded, replayed });
                break;
            }
            self.state.apply(record);
            self.executor.options.show(Update::Logged(std::slice::from_ref(record), &self.state));
            if let Event::ToolCall { call, .. } | Event::ToolStart { call } = record.event
                && let Some((_, Access::Read | Access::Write, _)) = self.state.call(call)
            {
                self.started.insert(call, (self.state.tree(), self.start(Effect::RunTool(call))?));
            }
        }
        Ok(())
    }

    fn start(&self, effect: Effect) -> Result<Work> {
        perform::start(self.executor.clone(), &self.state, effect)
    }

    async fn repeat(&mut self, event: &Event) -> Result<Difference> {
        match event {
            Event::ToolResult { call, output } if output.performed => {
                self.repeat_call(*call, output).await
            }
            Event::Claim { .. } if self.state.worker == Worker::Command => {
                self.outcome.repeated += 1;
                self.start(Effect::RunAgent { attempt: self.state.attempts() })?.await.map(|_| None)
            }
            Event::Settle if !self.state.is_stopping() => {
                match self.start(Effect::Settle)?.await? {
                    Input::Settled(settled) => self.compare_trees(self.state.tree(), &settled),
                    _ => Ok(None),
                }
            }
            Event::Verification { verification, .. } => {
                self.outcome.repeated += 1;
                match self.start(Effect::Verify)?.await? {
                    Input::Verified { verification: now, .. } => {
                        Ok(compare_verdicts(verification, &now))
                    }
                    _ => Ok(None),
                }
            }
            Event::ActionCommit { .. } => {
                self.outcome.not_repeated += 1;
                Ok(None)
            }
            // The original run lost its sandbox here, unless it had saved the workspace to suspend.
            Event::Resume if self.state.is_active() || self.state.files.shelf.is_none() => {
                self.executor.workspace.close().await;
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    async fn repeat_call(&mut self, call: CallRef, recorded: &ToolOutput) -> Result<Difference> {
        let Some((before, work)) = self.started.remove(&call) else {
            self.outcome.not_repeated += 1;
            return Ok(None);
        };
        self.outcome.repeated += 1;
        let Input::ToolEnded { output, settled, .. } = work.await? else { return Ok(None) };
        let now = ToolOutput::of(output, &settled.refusals);
        // What a job has printed so far is a matter of timing.
        if !(now.live || recorded.live)
            && (now.gist, now.is_error) != (recorded.gist, recorded.is_error)
        {
            let tool = self.state.call(call).map_or("", |(tool, ..)| tool);
            let what = format!("the result of call {}, {tool}", call.number);
            return Ok(Some((what, recorded.text.clone(), now.text)));
        }
        self.compare_trees(before, &settled)
    }

    fn compare_trees(&self, before: Option<Digest>, settled: &Settled) -> Result<Difference> {
        let now = settled.change.as_ref().map(|change| change.snapshot.tree).or(before);
        if now == self.state.tree() {
            return Ok(None);
        }
        let patch = |tree: Option<Digest>| -> Result<String> {
            let (base, tree) =
                self.state.files.base.zip(tree).ok_or(ExecutionError::Missing("tree"))?;
            let base = self.executor.config.workspaces.open(base)?;
            Ok(String::from_utf8_lossy(&patch_of(&base, &ChangeSet::load(base.blobs(), tree)?)?)
                .into())
        };
        Ok(Some(("the files".into(), patch(self.state.tree())?, patch(now)?)))
    }
}

fn compare_verdicts(recorded: &Verification, now: &Verification) -> Difference {
    let gist = |it: &Verification| (it.verdict, it.tests);
    let account = |it: &Verification| it.account().join("\n");
    (gist(recorded) != gist(now)).then(|| ("the verdict".into(), account(recorded), account(now)))
}
