//! A run as a state machine over its log.
//!
//! ```text
//! decide(&State, Input, now) -> events     State::apply(event)     State::pending() -> effects
//! ```
//!
//! A driver performs the pending effects and feeds each outcome back as an input. Loading a run
//! only folds `apply`, so a newer build cannot change what an older one decided.

mod action;
mod apply;
mod decide;
mod effect;
mod egress;
mod event;
mod gateway;
mod harness;
mod input;
mod request;
mod result;
mod state;
mod stop;
mod usage;
mod weakening;

pub use action::{
    Action, ActionKind, ActionOutcome, ActionStep, Commit, CommitEnding, Presence, Preview,
};
pub use effect::Effect;
pub use event::{Event, Record, TreeChange, Worker};
pub use input::{Input, Refused, Settled, Steering};
pub use request::{OpenRequest, RequestKind, Resolution, Subject};
pub use result::{ActionReport, RunResult, Waiting};
pub use state::State;
pub use stop::{Status, Stop, StopReason};
pub use usage::{Charge, Usage};

pub(crate) use state::Phase;
pub(crate) use usage::{Gauge, Meter};
pub use weakening::Weakening;
