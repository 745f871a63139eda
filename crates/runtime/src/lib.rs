//! Run a coding agent in a sandbox, and accept its work only on evidence.
//!
//! Describe a [`Task`], give a [`Harness`] an [`Agent`] of your own or let it use the one in the
//! settings, and read the [`RunResult`] and the [`Event`]s. The repository itself never changes.
//!
//! ```no_run
#![doc = include_str!("../examples/own_agent.rs")]
//! ```

mod actions;
mod api;
pub mod delivery;
pub mod driver;
pub mod runs;
pub mod settings;
pub mod survey;
pub mod telemetry;
mod tools;

pub use donegate_core::run::{Status, StopReason};

pub use api::{
    Agent, Attempt, Claim, Error, ErrorKind, Event, Feedback, Harness, Output, RunResult, Task,
};
