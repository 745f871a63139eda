//! Which thread calls a model, and for what.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::CallRef;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

impl ThreadId {
    pub const MAIN: Self = Self(0);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Role {
    #[default]
    Main,
    /// A sub-agent that only reads.
    Researcher(Share),
    /// A sub-agent that may change the workspace, and nothing outside it.
    Helper(Share),
    Reviewer,
}

impl Role {
    pub(crate) fn share(&self) -> Option<&Share> {
        match self {
            Self::Researcher(share) | Self::Helper(share) => Some(share),
            Self::Main | Self::Reviewer => None,
        }
    }

    pub(crate) fn parent(&self) -> Option<CallRef> {
        self.share().map(|share| share.parent)
    }

    pub(crate) fn depth(&self) -> u32 {
        self.share().map_or(0, |share| share.depth)
    }
}

/// What a sub-agent may spend. All of it counts toward the run's budget too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub parent: CallRef,
    /// 1 for a sub-agent of the main thread.
    pub depth: u32,
    pub steps: u32,
    pub tool_calls: u32,
    pub tokens: u64,
    pub cost_usd: f64,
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
    /// Summarise the turns before `keep_from`, which a compaction will drop.
    Summary {
        keep_from: usize,
    },
}
