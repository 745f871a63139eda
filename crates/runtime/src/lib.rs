//! Run a coding agent in a sandbox, and accept its work only on evidence.
//!
//! Describe a [`Task`], give a [`Harness`] an [`Agent`] of your own or let it use the one in the
//! settings, and read the [`RunResult`] and the [`Event`]s. The repository itself never changes.
//!
//! ```no_run
#![doc = include_str!("../examples/own_agent.rs")]
//! ```
//!
//! The types at this crate's root are the promised API. The public modules serve donegate's own
//! crates, and may change in any release.

mod actions;
mod api;
pub mod delivery;
pub mod driver;
mod error;
mod execution;
pub mod runs;
pub mod session;
pub mod settings;
pub mod survey;
pub mod telemetry;
mod tools;

pub use donegate_core::run::{Status, StopReason};

pub use api::{
    Agent, Attempt, Claim, Error, ErrorKind, Event, Feedback, Harness, Output, RunResult, Task,
};
