//! What is kept of a session, in the state folder.
//!
//! ```text
//! sessions/SESSION-PROJECT/pin       the base and the settings
//!                          baseline  how the tests did on the base
//!                          progress  how often the agent was sent back, and what the person was told
//!                          TREE      the verdict on that tree
//! ```

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use donegate_core::digest::Digest;
use donegate_host::waiting::{Access, FileLock};
use donegate_workspace::StorageError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::execution::blocking;

pub(super) const PIN: &str = "pin";
pub(super) const BASELINE: &str = "baseline";
pub(super) const PROGRESS: &str = "progress";
const SESSIONS: &str = "sessions";
/// An agent can resume a session that has ended, so only disuse ends it here.
const LIFE: Duration = Duration::from_hours(14 * 24);

pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    pub(super) fn create(home: &Path, session: &str, repo: &Path) -> Result<Self> {
        let project = Digest::of(repo.as_os_str().as_encoded_bytes()).short();
        let path = home.join(SESSIONS).join(format!("{}-{project}", Digest::of(session).short()));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.map_err(|error| StorageError::io("create", &path, error))?;
        Ok(Self(path))
    }

    /// The folders of one session, or of all, with the last used first.
    pub(super) fn all(home: &Path, session: Option<&str>) -> Vec<Self> {
        let prefix = session.map(|it| Digest::of(it).short()).unwrap_or_default();
        let entries = fs::read_dir(home.join(SESSIONS)).into_iter().flatten().flatten();
        let own = entries.filter(|it| it.file_name().to_string_lossy().starts_with(&prefix));
        let mut folders = Vec::from_iter(own.map(|entry| Self(entry.path())));
        folders.sort_by_cached_key(|folder| Reverse(folder.last_use()));
        folders
    }

    fn last_use(&self) -> Option<SystemTime> {
        self.0.metadata().and_then(|it| it.modified()).ok()
    }

    pub(super) fn mark_used(&self) {
        // A failure only lets the session expire sooner.
        let _ = File::open(&self.0).and_then(|folder| folder.set_modified(SystemTime::now()));
    }

    /// Waits until no other process works on the record `name`.
    pub(super) async fn lock(&self, name: &str) -> Result<FileLock> {
        let path = self.0.join(format!("{name}.lock"));
        let lock = move || {
            let file = File::options().append(true).create(true).open(&path);
            file.and_then(|file| FileLock::wait_for(file, &path, Access::Exclusive))
                .map_err(|error| StorageError::io("lock", &path, error))
        };
        Ok(blocking(lock).await??)
    }

    fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(StorageError::io("read", &path, error).into()),
        }
    }

    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(bytes) = self.bytes(name)? else { return Ok(None) };
        let what = self.0.join(name).display().to_string();
        Ok(Some(serde_json::from_slice(&bytes).map_err(|_| StorageError::Unreadable { what })?))
    }

    pub(super) fn write(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let path = self.0.join(name);
        let write = || -> io::Result<()> {
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(&serde_json::to_vec(record)?)?;
            draft.as_file().sync_data()?;
            draft.persist(&path)?;
            Ok(())
        };
        Ok(write().map_err(|error| StorageError::io("write", &path, error))?)
    }
}

pub(super) fn remove_expired(home: &Path) {
    for folder in Folder::all(home, None) {
        if folder.last_use().and_then(|at| at.elapsed().ok()) > Some(LIFE) {
            // What cannot be removed now is tried again at the next start.
            let _ = fs::remove_dir_all(&folder.0);
        }
    }
}

/// The records that name stored content which a session still needs, for `gc`.
pub(crate) fn live_records(home: &Path) -> Result<Vec<Vec<u8>>> {
    remove_expired(home);
    let mut records = Vec::new();
    for folder in Folder::all(home, None).iter().filter(|it| it.0.is_dir()) {
        records.extend(folder.bytes(PIN)?);
        records.extend(folder.bytes(BASELINE)?);
    }
    Ok(records)
}
