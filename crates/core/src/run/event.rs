//! The facts of a run. This is a stored format: see `docs/reliability.md` before changing it.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{
    ActionKind, ActionOutcome, Charge, Commit, OpenRequest, Presence, Resolution, Stop, StopReason,
};
use crate::agent::{
    CallRef, ModelCall, Note, PlanStep, Review, Role, StallStage, ThreadId, ToolOutput, ToolSpec,
};
use crate::context::{Opening, Piece, Survey};
use crate::conversation::{ModelFault, Reply};
use crate::digest::Digest;
use crate::policy::Connection;
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::verdict::{Baseline, Verification};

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

pub(super) fn to_the_millisecond<S: Serializer>(at: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_rfc3339_millis(*at))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    // The run.
    RunStart {
        version: String,
        /// The settings say more of it.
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
    /// A person's words for the agent. On a finished or verified run they start the budget afresh.
    Message {
        text: String,
    },
    /// Nothing can go on without a person. `shelf` is a base with the agent's ignored files.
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
    /// The agent asks for a verdict. What it says counts for nothing.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Worker {
    BuiltIn,
    /// `agent.command` or `agent.preset`.
    Command,
    /// An agent that a Rust program brought.
    Program,
    /// Nobody: the change exists already, and is only judged.
    Nobody,
}

/// The workspace as saved after a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeChange {
    pub snapshot: Snapshot,
    /// Paths that changed since the last snapshot and differ from the base.
    pub changed: Vec<String>,
    /// Paths that are as in the base again.
    pub restored: Vec<String>,
    /// All the new source files, up to a limit, that an ignore rule keeps out of the tree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

impl TreeChange {
    pub(crate) fn touches(&self, path: &str) -> bool {
        self.changed.iter().chain(&self.restored).any(|touched| touched == path)
    }
}
