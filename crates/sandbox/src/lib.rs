//! The Linux sandbox of donegate.
//!
//! A [`Sandbox`] is a set of namespaces that lives for many commands. It has nothing to install and
//! nothing to call at start-up: the running program executes itself again, and a constructor takes
//! over before `main`.
//!
//! ```text
//! harness ── supervisor (outside: maps ids, watches the disk, ends it all)
//!    │          └── PID 1 (inside: builds the file system, drops privileges, serves)
//!    └─ socket ───────┘ └── commands
//! ```
//!
//! That is the native [`Isolation`]. In a container the supervisor runs the engine, and reaches
//! PID 1 through a tunnel, as it does in a microVM, whose monitor runs in a native sandbox. Under
//! Landlock alone the same server runs with no namespace around it.
//!
//! The crate knows nothing of agents or languages, and holds all of donegate's `unsafe` code.

pub mod awake;
mod captured;
mod command;
mod error;
mod host;
#[allow(unsafe_code)]
mod init;
mod isolation;
mod limits;
mod links;
mod plan;
mod protocol;
mod sandbox;
mod spec;
mod wire;

pub use captured::Captured;
pub use command::{Command, Ending, NotStarted, Output};
pub use error::{FileError, SandboxError};
pub use host::Host;
pub use host::search as discovery;
pub use isolation::{Container, Engine, Isolation, Microvm, MicrovmOptions, owner};
pub use limits::Limits;
pub use protocol::{Entry, EntryKind};
pub use sandbox::Sandbox;
pub use sandbox::files::FileRead;
pub use sandbox::host_view::HostView;
pub use sandbox::job::Job;
pub use sandbox::listener::{Listener, Stream};
pub use spec::{Around, Spec, View};

/// The folder in a sandbox's scratch folder that takes the writes to package caches.
pub const CACHES: &str = "caches";
