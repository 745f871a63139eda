//! What a sandbox is made of.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Host;

/// An id that no account has, so no process or file of the host shares it. It is below 65536
/// because many containers map no more.
const UNPRIVILEGED_ID: u32 = 65533;

/// The host uid and gid that must own a sandbox's layers when the harness is root.
///
/// `None` for an ordinary user, whose sandboxes run as that user.
pub fn owner() -> Option<(u32, u32)> {
    rustix::process::geteuid().is_root().then_some((UNPRIVILEGED_ID, UNPRIVILEGED_ID))
}

/// How much a sandbox may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Processes and threads at one time.
    pub processes: u32,
    /// Bytes of memory, of all processes together.
    pub memory: u64,
    /// Bytes written to the workspace, the home folder, caches and temporary files.
    pub disk: u64,
    /// Bytes kept of each output stream of a command.
    pub output: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { processes: 2048, memory: 8 << 30, disk: 20 << 30, output: 2 << 20 }
    }
}

/// Everything that is inside a sandbox.
#[derive(Clone)]
pub struct Spec {
    /// System folders, toolchains and package caches.
    pub host: Host,
    pub limits: Limits,
    /// The absolute path at which the workspace appears.
    pub workspace: PathBuf,
    /// The workspace's layers, topmost first. They may hold whiteouts, belong to [`owner`], and
    /// must not change while the sandbox lives.
    pub lower: Vec<PathBuf>,
    /// Where all writes land. It serves one sandbox, and is the caller's to remove. The caller may
    /// fill its `upper` and `home` folders beforehand, with files that belong to [`owner`].
    pub scratch: PathBuf,
    /// Paths in the workspace, relative or absolute, that refuse writes if they exist.
    pub read_only: Vec<PathBuf>,
    /// Further host folders or files to show, read-only, at their own paths.
    pub shown: Vec<PathBuf>,
    /// Host paths whose content is absent even under a folder that is shown.
    pub masked: Vec<PathBuf>,
    /// Variables that override those of the host's toolchains.
    pub env: BTreeMap<OsString, OsString>,
}

impl Spec {
    /// A sandbox with default limits and nothing extra.
    pub fn new(host: Host, workspace: PathBuf, lower: Vec<PathBuf>, scratch: PathBuf) -> Self {
        Self {
            host,
            limits: Limits::default(),
            workspace,
            lower,
            scratch,
            read_only: Vec::new(),
            shown: Vec::new(),
            masked: Vec::new(),
            env: BTreeMap::new(),
        }
    }
}

/// Where the workspace's changes are stored on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// Only the changes, as an overlay's upper layer: with whiteouts, and with folders marked by
    /// the attribute `user.overlay.opaque`.
    Overlay {
        upper: PathBuf,
    },
    /// The whole workspace, as plain files.
    Copy {
        folder: PathBuf,
    },
}
