//! What the harness and the sandbox's first process say to each other.
//!
//! The control socket carries one [`Plan`] and its [`Ready`]. After that each request has a socket
//! of its own, so requests need no ids, and closing the socket cancels one.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Command, Isolation, Limits, SandboxError};

/// The variable that turns a start of this program into a start of a sandbox.
pub(crate) const MARKER: &str = "__DONEGATE_SANDBOX_ROLE";

/// The marker's value in a container, where this program is PID 1 from the start.
pub(crate) const GUEST: &str = "guest";
/// Its value in a microVM.
pub(crate) const MICROVM_GUEST: &str = "microvm";

/// The byte that is sent with a request's socket, and picks the thread that serves it.
pub(crate) const PROCESS_REQUEST: u8 = b'p';
pub(crate) const FILE_REQUEST: u8 = b'f';
/// Served by a guest's tunnel.
pub(crate) const LISTEN_REQUEST: u8 = b'l';

/// A path as bytes, since serde refuses a path that is not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RawPath(OsString);

impl<P: Into<PathBuf>> From<P> for RawPath {
    fn from(path: P) -> Self {
        Self(path.into().into_os_string())
    }
}

impl std::ops::Deref for RawPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

/// What is at one path of the sandbox's file system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mount {
    /// The host's path, read-only, with the permissions of "others".
    System,
    /// The host's path, read-only, with the permissions of its owner.
    Shown,
    /// The host's path, under a private overlay that takes the writes.
    Cache,
    /// The host's device.
    Device,
    /// A writable folder of this name in the scratch folder.
    Scratch(String),
    /// An empty, read-only file or folder that hides the host's.
    Mask {
        folder: bool,
    },
    Link(RawPath),
    File(String),
    Proc,
    Terminals,
    SharedMemory,
    Workspace,
    /// This folder of the workspace.
    Around(RawPath),
}

impl Mount {
    pub(crate) fn is_writable(&self) -> bool {
        matches!(self, Self::Workspace | Self::Around(_) | Self::Cache | Self::Scratch(_))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub isolation: Isolation,
    /// Parents before their children.
    pub mounts: Vec<(RawPath, Mount)>,
    pub workspace: RawPath,
    pub lower: Vec<RawPath>,
    pub cache_layers: Vec<RawPath>,
    pub scratch: RawPath,
    /// Relative to the workspace.
    pub read_only: Vec<RawPath>,
    pub env: BTreeMap<OsString, OsString>,
    pub limits: Limits,
    /// The uid and gid inside.
    pub user: (u32, u32),
    pub try_overlay: bool,
}

/// The sandbox is built. A descriptor of the workspace's folder comes with this message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ready {
    pub overlay: bool,
    pub landlock: bool,
}

/// The step of the set-up that failed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StepError {
    step: String,
    cause: Errno,
}

impl From<StepError> for SandboxError {
    fn from(failure: StepError) -> Self {
        Self::Start { step: failure.step, cause: failure.cause.into() }
    }
}

/// Names the step that an error belongs to.
pub(crate) trait Step<T> {
    fn step(self, step: impl std::fmt::Display) -> Result<T, StepError>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: impl std::fmt::Display) -> Result<T, StepError> {
        self.map_err(|cause| StepError { step: step.to_string(), cause: cause.into().into() })
    }
}

/// An `io::Error` that can be serialised.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Errno {
    Code(i32),
    Other(String),
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or_else(|| Self::Other(error.to_string()), Self::Code)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::Code(code) => Self::from_raw_os_error(code),
            Errno::Other(text) => Self::other(text),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ProcessRequest {
    /// Comes with standard output, standard error and perhaps standard input, and is answered
    /// with an `Ending`. Hanging up kills the command's processes: until that answer or, for a
    /// job, at any time.
    Run { command: Command, job: bool },
    /// Answered with `()`.
    EndAll,
}

/// Answered with a `Result<FileReply, Errno>`. `Read` and `Write` carry the bytes themselves, for
/// containers, where no descriptor can be passed.
#[derive(Serialize, Deserialize)]
pub(crate) enum FileRequest {
    OpenToRead(RawPath),
    OpenToWrite(RawPath),
    Resolve(RawPath),
    List(RawPath),
    Remove(RawPath),
    Symlink { path: RawPath, target: RawPath },
    SetExecutable(RawPath, bool),
    Listen(u16),
    Read { path: RawPath, offset: u64, limit: u64 },
    Write(RawPath, OsString),
}

/// If the request opened something, its descriptor comes with `Done`.
#[derive(Serialize, Deserialize)]
pub(crate) enum FileReply {
    Done,
    Path(RawPath),
    Entries(Vec<Entry>),
    Part { bytes: OsString, size: u64 },
}

/// One entry of a folder. A symbolic link is not followed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: OsString,
    pub kind: EntryKind,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Other,
}
