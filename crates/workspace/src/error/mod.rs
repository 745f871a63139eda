//! The errors that all operations share.

mod kind;
mod operations;

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use donegate_core::digest::Digest;
use donegate_core::text::inert;
use donegate_store::blobs::BlobError;

use crate::limits::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES, MAX_DEPTH};
pub use kind::{ErrorKind, WorkspaceError};
pub use operations::{
    ApplyError, CaptureError, CheckoutError, GitError, OpenError, PatchError, SnapshotError,
};

pub(crate) type Result<T, E = StorageError> = std::result::Result<T, E>;

/// A file, a stored record or the object store failed. Any operation can end in this.
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {source}. {}", shown(path), advice(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Blob(BlobError),
    #[error("{0:?} cannot name a run's folder. Use letters, digits, `-` and `_`")]
    BadOwner(String),
    #[error("{what} is damaged, or comes from a newer donegate. Upgrade, or start a new run")]
    Unreadable { what: String },
    #[error("the state folder has no base {}. Check DONEGATE_HOME and DONEGATE_BLOBS_URL", .0.short())]
    UnknownBase(Digest),
    #[error("`donegate gc` has freed the copy of base {}. Resume the run to rebuild it, or start a new one", .0.short())]
    Collected(Digest),
    #[error("there is no object store. Set DONEGATE_BLOBS_URL")]
    NotShared,
}

impl StorageError {
    pub fn io(action: &'static str, path: &Path, source: impl Into<io::Error>) -> Self {
        Self::Io { action, path: path.into(), source: source.into() }
    }
}

/// A change set names a path that no change may touch.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("a change may not touch {}: it leads out of the workspace or into .git. Leave it out", shown(.0))]
    Forbidden(PathBuf),
    #[error("a change may not touch {}, which is hidden. Leave it out", shown(.0))]
    Hidden(PathBuf),
}

/// A change set is over a limit. The message is written for the agent, which can fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OverLimit {
    #[error(
        "the change touches more than {MAX_CHANGED_FILES} files, such as {}. Remove generated files, or write them under /tmp",
        shown(example)
    )]
    Files { example: PathBuf },
    #[error(
        "the changed files hold more than {}; the largest is {}. Remove generated files, or write them under /tmp",
        ByteSize(MAX_CHANGED_BYTES),
        shown(largest)
    )]
    Bytes { largest: PathBuf },
    #[error(
        "folders under {} nest more than {MAX_DEPTH} deep, or make too long a path. Keep them flatter",
        shown(top)
    )]
    Depth { top: PathBuf },
}

impl OverLimit {
    pub(crate) fn depth(path: &Path) -> Self {
        Self::Depth { top: path.iter().take(2).collect() }
    }
}

pub(crate) fn shown(path: &Path) -> String {
    inert(&path.to_string_lossy())
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space, for example with `donegate gc`"
        }
        _ => "Check the path and its permissions, and try again",
    }
}

/// Adds the action and the path to an I/O error.
pub(crate) trait IoContext<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|error| StorageError::io(action, path, error))
    }
}
