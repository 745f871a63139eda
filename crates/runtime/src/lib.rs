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
mod credentials;
mod gateway;
mod secrets;
mod spread;
mod tools;

pub use api::{
    Agent, Attempt, Claim, Error, ErrorKind, Event, Feedback, Harness, Output, RunResult, Task,
};
pub use donegate_core::run::{Status, StopReason};

// The hidden modules serve the `donegate` binary and are no part of the promised API.

#[doc(hidden)]
pub mod blobs;
#[doc(hidden)]
pub mod database;
#[doc(hidden)]
pub mod delivery;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod environment;
#[doc(hidden)]
pub mod isolation;
#[doc(hidden)]
pub mod mcp;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod network;
#[doc(hidden)]
pub mod privacy;
#[doc(hidden)]
pub mod runs;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod survey;
#[doc(hidden)]
pub mod telemetry;
#[doc(hidden)]
pub mod verify;
#[doc(hidden)]
pub mod waiting;
#[doc(hidden)]
pub mod workspace;
