//! What a driver reports to a run: the outcomes of effects, and steering by people.

use serde::{Deserialize, Serialize};

use crate::agent::{CallRef, Performed, ThreadId};
use crate::context::{Piece, Survey};
use crate::conversation::{ModelFault, Reply, Tokens};
use crate::digest::Digest;
use crate::event::{
    Application, Commit, Comparison, MergeVerdict, Presence, Preview, Recheck, Resolution,
    TreeChange, Worker,
};
use crate::policy::Connection;
use crate::settings::Settings;
use crate::verdict::{Baseline, Verification};

/// Serialisable so that a driver can take secrets out of any input in one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Start {
        version: String,
        worker: Worker,
        settings: Box<Settings>,
    },
    /// A new process owns the run. With `settings`, they replace the run's.
    Resume {
        settings: Option<Box<Settings>>,
    },
    /// New settings for a run that has no process. Another process will resume it.
    Amend {
        settings: Box<Settings>,
    },
    /// As `Resume`, and a person asks for the tree to be delivered.
    Deliver {
        settings: Option<Box<Settings>>,
    },
    /// The log so far is a copy. Its new owner may change the settings, and steer it at once.
    Forked {
        from: String,
        step: u32,
        settings: Option<Box<Settings>>,
        steering: Option<Steering>,
    },
    /// The run that has just started judges another one's tree.
    Recheck(Recheck),
    /// A person accepts the review items of a finished run.
    Accept {
        by: String,
    },
    /// As `Resume`, with the change merged onto a newer base.
    Rebase {
        settings: Option<Box<Settings>>,
        base: Digest,
        change: TreeChange,
        conflicts: Vec<String>,
    },
    MergeVerified(MergeVerdict),
    Applied(Application),
    Compared(Comparison),
    Steer(Steering),
    /// Time has passed.
    Tick,
    /// An effect could not be performed.
    Broke {
        message: String,
    },
    /// An outside agent is about to do this, or was refused it.
    Operation {
        description: String,
        refusal: Option<String>,
    },
    Connection(Connection),
    /// An outside agent wants a model call, of about `prompt` tokens.
    GatewayAsked {
        model: String,
        prompt: u64,
    },
    GatewayAnswered {
        step: u32,
        tokens: Tokens,
        fault: Option<ModelFault>,
    },
    GatewayRefused {
        reason: String,
    },

    Captured {
        base: Digest,
        change: TreeChange,
    },
    Baselined {
        base: Digest,
        baseline: Box<Baseline>,
    },
    Surveyed(Survey),
    AgentExited {
        summary: String,
        exit_code: Option<i32>,
        gave_up: bool,
    },
    ModelAnswered {
        thread: ThreadId,
        tokens: Tokens,
        reply: Result<Reply, ModelFault>,
    },
    /// `rules` are the nested rule files that apply to what the call touched.
    ToolEnded {
        call: CallRef,
        output: Performed,
        settled: Settled,
        rules: Vec<Piece>,
    },
    Settled(Settled),
    Verified {
        tree: Digest,
        verification: Box<Verification>,
    },
    Diffed {
        diff: String,
    },
    Notified {
        request: u32,
        error: Option<String>,
    },
    Parked {
        settled: Settled,
        shelf: Option<Digest>,
    },

    ActionVerified {
        action: u32,
        tree: Digest,
        verification: Box<Verification>,
    },
    ActionPreviewed {
        action: u32,
        preview: Result<Preview, String>,
    },
    ActionCommitted {
        action: u32,
        commit: Commit,
    },
    ActionChecked {
        action: u32,
        presence: Presence,
        detail: String,
    },
    ActionCompensated {
        action: u32,
        outcome: Result<String, String>,
    },
}

/// The outcome of taking a snapshot of the workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settled {
    pub change: Option<TreeChange>,
    /// What policy refused or undid.
    pub refusals: Vec<String>,
}

/// What a person can tell a run from outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Steering {
    Cancel {
        by: Option<String>,
    },
    /// Ends the run in `error`, from which it can be resumed.
    Halt {
        reason: String,
    },
    Message {
        text: String,
        by: Option<String>,
    },
    Resolve {
        request: u32,
        resolution: Resolution,
    },
}

/// Why a run cannot take some steering.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("the run has already finished")]
    Finished,
    #[error("the run only judged a change, so it has no agent to tell")]
    NoAgent,
    #[error("no such request is open. `donegate approvals` lists those that are")]
    NoSuchRequest,
    #[error("the request has expired, which denies it. Resume the run to let it go on")]
    Expired,
    #[error("the request is a question. Use `donegate answer`, or deny it")]
    NeedsAnswer,
    #[error("the request is not a question. Use `donegate approve` or `donegate deny`")]
    NeedsDecision,
}
