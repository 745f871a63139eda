//! The Linux sandbox of donegate.
//!
//! A [`Sandbox`] is a set of namespaces that lives for many commands. It has nothing to install and
//! nothing to call at start-up: the running program executes itself again, and a constructor takes
//! over before `main`.
//!
//! ```text
//! harness ── keeper (outside: maps ids, watches the disk, ends it all)
//!    │          └── PID 1 (inside: builds the file system, drops every right, serves)
//!    └─ socket ───────┘ └── commands
//! ```
//!
//! That is the native [`Isolation`]. In a container the keeper runs the engine, and reaches PID 1
//! through a tunnel. Under Landlock alone the same server runs with no namespace around it.
//!
//! The crate knows nothing of agents, and holds all of donegate's `unsafe` code.

#![warn(missing_docs)]

pub mod awake;
mod captured;
mod command;
mod error;
mod files;
mod host;
mod host_view;
#[allow(unsafe_code)]
mod init;
mod isolation;
mod job;
mod links;
mod listener;
mod plan;
mod protocol;
mod running;
mod sandbox;
mod spec;
mod wire;

pub use captured::Captured;
pub use command::{Command, Ending, NotStarted, Output};
pub use error::{FileError, SandboxError};
pub use files::{Entry, EntryKind, FileRead};
pub use host::Host;
pub use host_view::HostView;
pub use isolation::{Container, Engine, Isolation};
pub use job::Job;
pub use listener::{Listener, Stream};
pub use sandbox::Sandbox;
pub use spec::{Limits, Spec, View, owner};
