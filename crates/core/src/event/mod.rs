//! The facts of a run. This is a stored format: see `docs/reliability.md` before changing it.

mod action;
mod comparison;
mod decision;
mod landing;
mod request;
mod stop;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::agent::{
    CallRef, ModelCall, Note, Performed, PlanStep, Review, Role, ThreadId, ToolOutput, ToolSpec,
};
use crate::context::{Opening, Piece, Survey};
use crate::conversation::{ModelFault, Reply, Tokens};
use crate::digest::Digest;
use crate::policy::Connection;
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::verdict::{Baseline, Verification};
pub use action::{ActionKind, ActionOutcome, Commit, CommitEnding, Presence, Preview};
pub use comparison::{Candidate, Comparison, Disagreement};
pub use decision::{Acceptance, Recheck, SettingChange};
pub use landing::{Application, MergeVerdict};
pub use request::{OpenRequest, RequestKind, Resolution, Subject};
pub use stop::{Status, Stop, StopReason};

/// An event at its place in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// From 1, without gaps.
    pub seq: u64,
    #[serde(
        serialize_with = "to_the_millisecond",
        deserialize_with = "humantime_serde::deserialize"
    )]
    pub at: SystemTime,
    /// How much of the time since the last event the run's process was asleep or stopped.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Duration::is_zero")]
    pub paused: Duration,
    #[serde(flatten)]
    pub event: Event,
}

pub(crate) fn to_the_millisecond<S: Serializer>(at: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_rfc3339_millis(*at))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    // The run.
    RunStart {
        version: String,
        /// The release's id. `settings.release` has the details.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        release: Option<String>,
        worker: Worker,
        settings: Box<Settings>,
    },
    /// A process took the run over, after a crash, a suspension or a stop.
    Resume,
    SettingsChange {
        settings: Box<Settings>,
    },
    /// The events so far were copied from another run.
    Fork {
        from: String,
        step: u32,
    },
    Recheck(Recheck),
    /// A person's message to the agent. On a finished or verified run it resets the budget.
    Message {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// The run waits for a person. `shelf` is a base that holds the agent's ignored files.
    Suspend {
        shelf: Option<Digest>,
    },
    /// The run is to end, once its tree is saved and no outside action is in doubt.
    Stop(Stop),
    RunFinish {
        stop_reason: StopReason,
        remaining: Vec<String>,
    },

    // The harness loop.
    Base {
        base: Digest,
    },
    Baseline {
        base: Digest,
        baseline: Box<Baseline>,
    },
    AttemptStart {
        attempt: u32,
    },
    /// What an outside agent did through the harness.
    Operation {
        description: String,
    },
    /// An outside agent's model call, logged before it is sent.
    GatewayCall {
        step: u32,
        model: String,
        estimate: Charge,
    },
    GatewayReply {
        step: u32,
        charge: Charge,
        fault: Option<ModelFault>,
    },
    /// A crash or a stop cut the call off. It stays charged, by estimate.
    GatewayAbandon {
        step: u32,
        charge: Charge,
    },
    /// The gateway did not send a request.
    GatewayRefusal {
        reason: String,
    },
    /// The agent asks for a verdict. Its summary is not evidence.
    Claim {
        summary: String,
        exit_code: Option<i32>,
    },
    /// The agent's processes are gone and its tree is saved.
    Settle,
    TreeChange(TreeChange),
    Refusal {
        call: Option<CallRef>,
        reason: String,
    },
    Verification {
        tree: Digest,
        #[serde(flatten)]
        verification: Box<Verification>,
    },
    Review(Review),
    /// The proxy admitted or refused a connection out of a sandbox.
    Connection(Connection),

    // The agent loop.
    Survey(Survey),
    ThreadStart {
        thread: ThreadId,
        role: Role,
        system: String,
        tools: Vec<ToolSpec>,
        opening: Opening,
    },
    ThreadFinish {
        thread: ThreadId,
    },
    /// Joins the conversation at the thread's next model call.
    Notice {
        thread: ThreadId,
        piece: Piece,
    },
    ModelCall(ModelCall),
    ModelReply {
        thread: ThreadId,
        charge: Charge,
        reply: Reply,
    },
    ModelFault {
        thread: ThreadId,
        charge: Charge,
        fault: ModelFault,
    },
    /// A crash or a stop cut the call off. It stays charged, by estimate.
    ModelAbandon {
        thread: ThreadId,
        charge: Charge,
    },
    ModelFallback {
        thread: ThreadId,
        from: String,
        to: String,
    },
    /// A new opening replaces the old one and the turns before `keep_from`.
    Compaction {
        thread: ThreadId,
        keep_from: usize,
        opening: Opening,
    },
    ToolCall {
        call: CallRef,
        name: String,
        summary: String,
        risky: bool,
    },
    /// A call that waited for a person goes ahead.
    ToolStart {
        call: CallRef,
    },
    ToolResult {
        call: CallRef,
        #[serde(flatten)]
        output: ToolOutput,
    },
    Plan {
        steps: Vec<PlanStep>,
    },
    Note(Note),
    Stall {
        thread: ThreadId,
        stage: StallStage,
        symptom: String,
    },
    BudgetWarning {
        budget: StopReason,
    },

    // People.
    RequestOpen(OpenRequest),
    RequestNotify {
        request: u32,
        error: Option<String>,
    },
    RequestClose {
        request: u32,
        resolution: Resolution,
    },
    Accept(Acceptance),

    // Landing.
    /// The change is merged onto the base that follows, and the budget starts afresh.
    Rebase {
        conflicts: Vec<String>,
    },
    MergeVerification(MergeVerdict),
    Apply(Application),
    /// The run was one of several candidates, each of which has this event.
    Comparison(Comparison),

    // Risky actions.
    /// A person asked for delivery, so the steps that have failed are taken again.
    Deliver,
    ActionStart {
        action: u32,
        kind: ActionKind,
        arguments: Value,
        call: Option<CallRef>,
    },
    /// The tree passed, as the action requires.
    ActionVerify {
        action: u32,
        tree: Digest,
    },
    ActionPreview {
        action: u32,
        preview: String,
        binding: Digest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        git_commit: Option<String>,
    },
    /// Logged before the commit starts.
    ActionCommit {
        action: u32,
        key: String,
        approver: String,
    },
    ActionCommitEnd {
        action: u32,
        commit: Commit,
    },
    ActionCheck {
        action: u32,
        presence: Presence,
        detail: String,
    },
    ActionRetry {
        action: u32,
    },
    ActionCompensate {
        action: u32,
    },
    ActionFinish {
        action: u32,
        outcome: ActionOutcome,
        detail: String,
    },
}

/// Who makes the change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Worker {
    BuiltIn,
    /// `agent.command` or `agent.preset`.
    Command,
    /// An agent that a Rust program brought.
    Program,
    /// Nobody: the change exists already, and is only judged.
    #[default]
    Nobody,
}

/// The workspace's snapshot after a step, and the paths that it changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeChange {
    pub snapshot: Snapshot,
    /// Paths that changed since the last snapshot and differ from the base.
    pub changed: Vec<String>,
    /// Paths that are as in the base again.
    pub restored: Vec<String>,
    /// New source files, up to a limit, that an ignore rule keeps out of the change set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

impl TreeChange {
    pub(crate) fn touches(&self, path: &str) -> bool {
        self.changed.iter().chain(&self.restored).any(|touched| touched == path)
    }
}

/// The price of one model call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub tokens: Tokens,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StallStage {
    Replan,
    Narrow,
    Stop,
}

impl CallRef {
    /// A result in the harness's own words.
    pub(crate) fn result(self, text: impl Into<String>, is_error: bool) -> Event {
        let performed = Performed { text: text.into(), is_error, ..Performed::default() };
        Event::ToolResult { call: self, output: performed.into() }
    }

    pub(crate) fn refuse(self, reason: String) -> Vec<Event> {
        let result = self.result(format!("Refused. {reason}"), true);
        vec![Event::Refusal { call: Some(self), reason }, result]
    }
}

impl StopReason {
    pub(crate) fn event(self, message: impl Into<String>) -> Event {
        Event::Stop(Stop { reason: self, message: message.into() })
    }
}

impl Stop {
    pub(crate) fn gave_up(reason: &str) -> Event {
        StopReason::GaveUp.event(format!("The agent gave up: {reason}"))
    }
}
