//! Doing a run's work again, with the recorded replies in place of a model.
//!
//! The log is folded as it stands. Each effect that stayed inside the sandbox is performed again,
//! and its outcome is compared with the record. Nothing that reached outside is repeated.

use std::collections::BTreeMap;
use std::sync::Arc;

use donegate_core::agent::{Access, CallRef, ToolOutput};
use donegate_core::digest::Digest;
use donegate_core::run::{Effect, Event, Input, Record, Settled, State, Worker};
use donegate_core::settings::Settings;
use donegate_core::verdict::Verification;
use donegate_workspace::ChangeSet;
use futures::future::BoxFuture;
use serde::Serialize;

use super::{Bench, Options, Update, perform};
use crate::runs::{Result, RunError, Runs};

#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    /// Tool calls, attempts and verifications that were done again.
    pub repeated: u32,
    /// Calls that reached outside, and were taken from the record.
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

/// What differs, as recorded and as replayed.
type Difference = Option<(String, String, String)>;

struct Replay {
    bench: Arc<Bench>,
    state: State,
    /// Calls as they stood when they started.
    started: BTreeMap<CallRef, (Option<Digest>, BoxFuture<'static, Result<Input>>)>,
    outcome: Replayed,
}

impl Runs {
    pub async fn replay(&self, id: &str, options: Options) -> Result<Replayed> {
        let (records, last) = (self.store.records(id).await?, self.store.state(id).await?);
        let has_own_model = last.worker == Worker::Command && last.settings.agent.model.is_some();
        if has_own_model || last.worker == Worker::Program {
            return Err(RunError::WrongCall(format!(
                "run {id} cannot be replayed: its agent kept its own conversation, which the log does not hold"
            )));
        }
        let owner = State::new(format!("replay-{:012x}", fastrand::u64(..1 << 48)));
        let (line, _) = tokio::sync::mpsc::channel(1);
        let bench = Arc::new(Bench::new(
            self,
            &owner,
            &offline(&last.settings),
            options,
            donegate_host::reporter::Reporter(line),
        )?);
        let (state, started) = (State::new(id.into()), BTreeMap::new());
        let mut replay = Replay { bench, state, started, outcome: Replayed::default() };
        let cancel = replay.bench.options.cancel.clone();
        let ended = cancel.run_until_cancelled(replay.through(&records)).await;
        drop(replay.started);
        replay.bench.close(true).await;
        ended.ok_or(RunError::Interrupted)?.map(|()| replay.outcome)
    }
}

/// The settings without any model or network.
fn offline(settings: &Settings) -> Settings {
    let mut offline = settings.clone();
    offline.agent = Default::default();
    offline.agent.command.clone_from(&settings.agent.command);
    offline.agent.preset.clone_from(&settings.agent.preset);
    offline.review = Default::default();
    offline.deliver = Default::default();
    offline.policy.network.clear();
    offline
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
            self.bench.show(Update::Logged(std::slice::from_ref(record), &self.state));
            if let Event::ToolCall { call, .. } | Event::ToolStart { call } = record.event
                && let Some((_, Access::Read | Access::Write, _)) = self.state.call(call)
            {
                self.started.insert(call, (self.state.tree(), self.start(Effect::RunTool(call))?));
            }
        }
        Ok(())
    }

    fn start(&self, effect: Effect) -> Result<BoxFuture<'static, Result<Input>>> {
        perform::start(self.bench.clone(), &self.state, effect)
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
            // The run lost its sandbox here, unless it had put the workspace away.
            Event::Resume if self.state.is_active() || self.state.files.shelf.is_none() => {
                self.bench.drop_desk().await;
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
            let (base, _) = self.bench.runs.files(&self.state)?;
            let tree = ChangeSet::load(base.blobs(), tree.ok_or_else(|| RunError::lacks("tree"))?)?;
            let mut patch = Vec::new();
            base.diff(&tree, &mut patch)?;
            Ok(String::from_utf8_lossy(&patch).into())
        };
        Ok(Some(("the files".into(), patch(self.state.tree())?, patch(now)?)))
    }
}

fn compare_verdicts(recorded: &Verification, now: &Verification) -> Difference {
    let gist = |it: &Verification| (it.verdict, it.tests);
    let account = |it: &Verification| it.account().join("\n");
    (gist(recorded) != gist(now)).then(|| ("the verdict".into(), account(recorded), account(now)))
}
