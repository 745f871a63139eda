//! File operations, done inside the sandbox so that they obey its mounts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{FileError, Sandbox, SandboxError};

/// A part of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRead {
    /// The bytes asked for; fewer at the end of the file.
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub size: u64,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The name.
    pub name: OsString,
    /// What it is. A link is not followed.
    pub kind: EntryKind,
    /// Its size in bytes.
    pub size: u64,
}

/// What a name in a folder stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A pipe, a socket or a device.
    Other,
}

/// A relative path starts at the workspace.
impl Sandbox {
    /// Reads at most `limit` bytes of a regular file, from `offset` on.
    pub async fn read(
        &self,
        _path: &Path,
        _offset: u64,
        _limit: u64,
    ) -> Result<FileRead, FileError> {
        Err(SandboxError::Ended.into())
    }
    /// Replaces a file's content. It makes missing parents, keeps the mode and follows links.
    pub async fn write(&self, _path: &Path, _bytes: &[u8]) -> Result<(), FileError> {
        Err(SandboxError::Ended.into())
    }
    /// The absolute path with links and `..` followed. It need not exist.
    pub async fn resolve(&self, _path: &Path) -> Result<PathBuf, FileError> {
        Err(SandboxError::Ended.into())
    }
    /// A folder's entries, sorted by name.
    pub async fn list(&self, _path: &Path) -> Result<Vec<Entry>, FileError> {
        Err(SandboxError::Ended.into())
    }
    /// Removes a file, a link, or a folder with all in it. It is no error if nothing is there.
    pub async fn remove(&self, _path: &Path) -> Result<(), FileError> {
        Err(SandboxError::Ended.into())
    }
    /// Makes `path` a link to `target`, with its missing parents, in place of any file or link.
    pub async fn symlink(&self, _path: &Path, _target: &Path) -> Result<(), FileError> {
        Err(SandboxError::Ended.into())
    }
    /// Sets or clears a file's executable bits.
    pub async fn set_executable(&self, _path: &Path, _executable: bool) -> Result<(), FileError> {
        Err(SandboxError::Ended.into())
    }
}
