//! One conversation with a model.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::{Call, Stage};
use super::stall::Watch;
use super::{CallRef, Share, ToolSpec};
use crate::context::{Opening, Piece};
use crate::conversation::{ModelFault, Reply};
use crate::run::{Effect, Meter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

impl ThreadId {
    pub const MAIN: Self = Self(0);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Role {
    Main,
    /// A sub-agent that only reads.
    Researcher(Share),
    /// A sub-agent that may change the workspace, and nothing outside it.
    Helper(Share),
    Reviewer,
}

impl Role {
    pub(super) fn share(&self) -> Option<&Share> {
        match self {
            Self::Researcher(share) | Self::Helper(share) => Some(share),
            Self::Main | Self::Reviewer => None,
        }
    }

    pub(super) fn parent(&self) -> Option<CallRef> {
        self.share().map(|share| share.parent)
    }

    pub(super) fn depth(&self) -> u32 {
        self.share().map_or(0, |share| share.depth)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelCall {
    pub thread: ThreadId,
    /// From 1 within the run.
    pub step: u32,
    /// The name of its `[models]` table.
    pub model: String,
    pub purpose: Purpose,
    /// How long to wait first, after a fault.
    #[serde(with = "humantime_serde")]
    pub delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Work,
    /// Of the turns before `keep_from`, which a compaction will drop.
    Summary {
        keep_from: usize,
    },
}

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

#[derive(Clone, Debug)]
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
    /// They wait for the next model call, so that nothing comes between a call and its result.
    pub(crate) notices: Vec<Piece>,
    pub(crate) calling: Option<ModelCall>,
    /// Those of the last reply, until each has its result.
    pub(super) calls: Vec<Call>,
    pub(super) setbacks: Setbacks,
    /// Its sub-agents' spending included.
    pub(super) spent: Meter,
    pub(super) watch: Watch,
    /// Files whose present content the model knows.
    pub(super) known_files: BTreeSet<String>,
    /// Rule files that it has been given.
    pub(super) known_rules: BTreeSet<String>,
}

/// What has gone wrong in a row.
#[derive(Clone, Debug, Default)]
pub(super) struct Setbacks {
    /// That of the last call, until something is done about it.
    pub(super) fault: Option<ModelFault>,
    /// The model whose fault it is. Another thread may have left that model since.
    pub(super) model: String,
    pub(super) faults: u32,
    pub(super) overflows: u32,
    pub(super) unusable_replies: u32,
    pub(super) withheld_for: Option<String>,
    pub(super) replies_without_calls: u32,
}

impl Thread {
    pub(super) fn new(
        id: ThreadId,
        role: Role,
        system: String,
        tools: Vec<ToolSpec>,
        opening: Opening,
    ) -> Self {
        Self {
            id,
            role,
            fixed_bytes: fixed_bytes(&system, &tools),
            system,
            tools,
            known_rules: opening.pieces.iter().filter_map(Piece::rule_file).collect(),
            opening,
            turns: Vec::new(),
            notices: Vec::new(),
            calling: None,
            calls: Vec::new(),
            setbacks: Setbacks::default(),
            spent: Meter::default(),
            watch: Watch::default(),
            known_files: BTreeSet::new(),
        }
    }

    pub(crate) fn effects(&self) -> impl Iterator<Item = Effect> {
        let model =
            self.calling.iter().map(|it| Effect::CallModel { thread: self.id, step: it.step });
        let running = self.calls.iter().filter(|call| call.stage == Stage::Running);
        model.chain(running.map(|call| Effect::RunTool(call.id)))
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        self.calling.is_none() && self.calls.is_empty()
    }

    /// The size of its next request.
    pub(crate) fn bytes(&self) -> usize {
        let pieces = self.opening.pieces.iter().chain(&self.notices).map(|piece| piece.text.len());
        self.fixed_bytes + pieces.chain(self.turns.iter().map(Turn::bytes)).sum::<usize>()
    }

    pub(crate) fn spent_from_cache(&self) -> bool {
        self.spent.tokens.cache_read > 0
    }

    pub(super) fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name() == name)
    }
}

pub(super) fn fixed_bytes(system: &str, tools: &[ToolSpec]) -> usize {
    system.len() + serde_json::to_vec(tools).map_or(0, |json| json.len())
}
