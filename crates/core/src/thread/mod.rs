//! The built-in agent's conversations with its models, as folded from the log.

mod call;
mod request;
mod stall;
mod state;
mod text_call;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::agent::{ModelCall, Role, ThreadId, ToolSpec};
use crate::context::{Opening, Piece};
use crate::conversation::{FaultKind, ModelFault, Reply};
use crate::event::{Event, StopReason, TreeChange};
use crate::usage::Meter;
pub(crate) use call::{CallState, OpenCall};
use stall::StallDetector;
pub(crate) use stall::Symptom;
pub(crate) use state::AgentState;

#[derive(Clone, Debug)]
pub(crate) enum Turn {
    Notices(Vec<Piece>),
    Reply { step: u32, reply: Reply, bytes: usize },
    Result { number: u32, call_id: String, tool: String, text: String, is_error: bool },
}

impl Turn {
    pub(crate) fn bytes(&self) -> usize {
        /// Roles, ids and punctuation.
        const FRAME: usize = 60;
        FRAME
            + match self {
                Self::Notices(pieces) => pieces.iter().map(|piece| piece.text.len()).sum(),
                Self::Reply { bytes, .. } => *bytes,
                Self::Result { text, .. } => text.len(),
            }
    }
}

/// One conversation with a model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Thread {
    pub(crate) id: ThreadId,
    pub(crate) role: Role,
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolSpec>,
    /// The size of the system prompt and the tools.
    pub(crate) fixed_bytes: usize,
    pub(crate) opening: Opening,
    /// Since the last compaction.
    pub(crate) turns: Vec<Turn>,
    /// Notices wait for the next model call, so that none comes between a call and its result.
    pub(crate) notices: Vec<Piece>,
    pub(crate) calling: Option<ModelCall>,
    /// The tool calls of the last reply, until each has its result.
    pub(crate) calls: Vec<OpenCall>,
    pub(crate) errors: ErrorStreak,
    /// Includes the spending of its sub-agents.
    pub(crate) spent: Meter,
    pub(crate) stalls: StallDetector,
    /// Files whose present content the model knows.
    pub(crate) known_files: BTreeSet<String>,
    /// Rule files that it has been given.
    pub(crate) known_rules: BTreeSet<String>,
}

/// The faults and unusable replies since the last good reply.
#[derive(Clone, Debug, Default)]
pub(crate) struct ErrorStreak {
    /// The fault of the last call, until a retry or a compaction handles it.
    pub(crate) fault: Option<ModelFault>,
    /// The model that faulted. Another thread may have fallen back from it since.
    pub(crate) model: String,
    pub(crate) faults: u32,
    pub(crate) overflows: u32,
    pub(crate) unusable_replies: u32,
    pub(crate) withheld_for: Option<String>,
    pub(crate) replies_without_calls: u32,
    pub(crate) calls_as_text: u32,
}

impl Thread {
    pub(crate) fn is_idle(&self) -> bool {
        self.calling.is_none() && self.calls.is_empty()
    }

    /// The size of the thread's next request.
    pub(crate) fn bytes(&self) -> usize {
        let pieces = self.opening.pieces.iter().chain(&self.notices).map(|piece| piece.text.len());
        self.fixed_bytes + pieces.chain(self.turns.iter().map(Turn::bytes)).sum::<usize>()
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name() == name)
    }

    pub(crate) fn delay(&self) -> Duration {
        let fault = self.errors.fault.as_ref();
        fault.map_or(Duration::ZERO, |fault| fault.pause(self.errors.faults))
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.errors.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Overflow)
    }

    /// Names the files that changed since the model read them, other than the one that it wrote.
    pub(crate) fn stale_notice(&self, change: &TreeChange, own: Option<&String>) -> Option<Event> {
        let stale = self.known_files.iter().filter(|it| change.touches(it) && Some(*it) != own);
        let stale: Vec<String> = stale.map(|file| format!("{file:?}")).collect();
        let text = format!("Changed since you read it: {}.", stale.join(", "));
        (!stale.is_empty()).then(|| self.tell("the workspace", text))
    }

    /// A notice in the harness's own words.
    pub(crate) fn tell(&self, source: &str, text: impl AsRef<str>) -> Event {
        Event::Notice { thread: self.id, piece: Piece::notice(source, text.as_ref()) }
    }

    pub(crate) fn stop_for(&self, fault: &ModelFault) -> Event {
        let advice = match fault.kind {
            FaultKind::Overflow => {
                "\nEven the goal, the rules and the tools do not fit. Shorten them, or use a larger window."
            }
            _ => "",
        };
        let model = &self.errors.model;
        StopReason::Error.event(format!("The model `{model}` failed: {fault}{advice}"))
    }
}

pub(crate) fn fixed_bytes(system: &str, tools: &[ToolSpec]) -> usize {
    system.len() + serde_json::to_vec(tools).map_or(0, |json| json.len())
}
