//! The merged workspace, read from outside.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

/// The workspace as the sandbox sees it, so that the harness can search it with no request per
/// file.
#[derive(Clone, Debug)]
pub struct HostView {
    pub(super) folder: Arc<OwnedFd>,
}

impl HostView {
    /// A path to the workspace for a walker that follows no links, valid while this view lives.
    ///
    /// A process inside can swap a folder for a link at any time, so take only names from such a
    /// walk, and confirm or read each with [`open`](Self::open).
    pub fn root(&self) -> PathBuf {
        PathBuf::from(format!("/proc/self/fd/{}/.", self.folder.as_raw_fd()))
    }

    /// Opens a regular file by its path from the workspace. It refuses any link on the way.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let file = File::from(openat2(&*self.folder, path, flags, Mode::empty(), resolve)?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        Ok(file)
    }
}
