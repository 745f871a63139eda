//! The file lock that the processes of an action's commit step inherit. If they outlive the harness
//! so does the lock, and a resumed run waits for them before it checks the effect.
//!
//! Other machines cannot see the lock, so in a fleet a commit also has a [`Deadline`].

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::deadline::Deadline;
use crate::waiting::{Wait, holder};

const POLL: Duration = Duration::from_millis(20);

/// Dropping it frees the lock only once every process that inherited it has ended.
pub struct CommitLock {
    file: File,
    pub(super) deadline: Option<Deadline>,
}

impl CommitLock {
    /// Takes the lock for `key`, waiting up to `limit` for an earlier commit's processes to end.
    pub async fn wait_for(
        home: &Path,
        key: &str,
        limit: Duration,
        deadline: Option<Deadline>,
    ) -> Result<Self, String> {
        let path = home.join("locks").join(key);
        let unusable = |error: io::Error| format!("Cannot lock {}: {error}.", path.display());
        let created = File::options().create(true).append(true).open(&path);
        let file = created.and_then(|_| File::open(&path)).map_err(unusable)?;
        let (began, mut wait) = (Instant::now(), Wait::begin());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, deadline }),
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
                Err(TryLockError::WouldBlock) if began.elapsed() < limit => {
                    wait.tell_of_file(&path);
                    tokio::time::sleep(POLL).await;
                }
                Err(TryLockError::WouldBlock) => {
                    let holder = holder(&path).unwrap_or_else(|| "this one".into());
                    return Err(format!("A process of the commit is still running: {holder}."));
                }
            }
        }
    }

    pub(super) fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Unlocks after a commit has exited, so that a daemon which it started does not hold the lock.
    pub(super) fn unlock(&self) -> io::Result<()> {
        self.file.unlock()
    }
}
