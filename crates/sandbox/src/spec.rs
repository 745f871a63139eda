//! What a sandbox is made of.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::{Host, Limits};

/// Everything that is inside a sandbox.
#[derive(Clone, Default)]
pub struct Spec {
    /// System folders, toolchains and package caches.
    pub host: Host,
    pub limits: Limits,
    /// The absolute path at which the workspace appears.
    pub workspace: PathBuf,
    /// The workspace's layers, topmost first. They may hold whiteouts, belong to [`crate::owner`],
    /// and must not change while the sandbox lives.
    pub lower: Vec<PathBuf>,
    /// What earlier sandboxes wrote to the package caches, topmost first: each is the folder
    /// [`crate::CACHES`] of one's `scratch`. Only the native sandbox and a microVM use them.
    pub cache_layers: Vec<PathBuf>,
    /// A part of the workspace that appears around it instead. Landlock alone cannot show one.
    pub around: Option<Around>,
    /// Where all writes land. It serves one sandbox, and is the caller's to remove. The caller may
    /// fill its `upper` and `home` folders beforehand, with files that belong to [`crate::owner`].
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

/// Its writes land with the workspace's own, so one [`View`] holds both.
#[derive(Clone)]
pub struct Around {
    /// A folder of the workspace, by its relative path. It looks empty there.
    pub from: PathBuf,
    /// The absolute path at which it appears, above the workspace.
    pub at: PathBuf,
}

impl Spec {
    /// A sandbox with default limits and nothing extra.
    pub fn new(host: Host, workspace: PathBuf, lower: Vec<PathBuf>, scratch: PathBuf) -> Self {
        Self { host, workspace, lower, scratch, ..Self::default() }
    }
}

/// Where the workspace's changes are stored on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// Only the changes, as an overlay's upper layer: with whiteouts, and with folders marked by
    /// the attribute `user.overlay.opaque`.
    Overlay { upper: PathBuf },
    /// The whole workspace, as plain files.
    Copy { folder: PathBuf },
}
