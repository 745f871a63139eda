//! A run as a state machine over its log.
//!
//! ```text
//! decide(&State, Input, now) -> events     State::apply(event)     State::pending() -> effects
//! ```
//!
//! A driver performs the pending effects and feeds each outcome back as an input. Loading a run
//! only folds `apply`, so a newer build cannot change what an older one decided.

mod action;
mod agent_loop;
mod briefing;
mod budget;
mod decide;
mod effect;
mod egress;
mod gateway;
mod harness;
mod input;
mod rebase;
mod request;
mod result;
mod review;
mod setback;
mod state;

pub use crate::event::{
    Acceptance, ActionKind, ActionOutcome, Charge, Commit, CommitEnding, Event, OpenRequest,
    Presence, Preview, Recheck, Record, RequestKind, Resolution, SettingChange, StallStage, Status,
    Stop, StopReason, Subject, TreeChange, Worker,
};
pub use crate::event::{Application, Candidate, Comparison, Disagreement, MergeVerdict};
pub use crate::usage::Usage;
pub use action::{Action, ActionStep};
pub use effect::Effect;
pub use input::{Input, Refused, Settled, Steering};
pub use rebase::CONFLICT_SUFFIX;
pub use result::{ActionReport, RunResult, Waiting};
use state::Phase;
pub use state::{SoundTree, State};
