//! The Linux sandbox of donegate.

mod captured;
mod command;
mod error;
mod files;
mod host;
mod host_view;
mod job;
mod sandbox;
mod spec;

pub use captured::Captured;
pub use command::{Command, Ending, NotStarted, Output};
pub use error::{FileError, SandboxError};
pub use files::{Entry, EntryKind, FileRead};
pub use host::Host;
pub use host_view::HostView;
pub use job::Job;
pub use sandbox::Sandbox;
pub use spec::{Limits, Spec, View, owner};
