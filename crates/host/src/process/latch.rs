//! The lock that a commit's processes inherit. They outlive the harness, and so does the lock.
//!
//! Other machines cannot see it. For them, a commit also has a [`Term`].

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::term::Term;
use crate::waiting::{Wait, holder};

const POLL: Duration = Duration::from_millis(20);

/// Dropping it frees the lock only once every process that inherited it has ended.
pub struct Latch {
    file: File,
    pub(super) term: Option<Term>,
}

impl Latch {
    /// Waits out whatever is left of the earlier commits under this key.
    pub async fn wait_for(
        home: &Path,
        key: &str,
        limit: Duration,
        term: Option<Term>,
    ) -> Result<Self, String> {
        let path = home.join("locks").join(key);
        let unusable = |error: io::Error| format!("Cannot lock {}: {error}.", path.display());
        let created = File::options().create(true).append(true).open(&path);
        let file = created.and_then(|_| File::open(&path)).map_err(unusable)?;
        let (began, mut wait) = (Instant::now(), Wait::begin());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, term }),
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

    /// For a commit that ended by itself: a server that it left running is no part of it.
    pub(super) fn free(&self) -> io::Result<()> {
        self.file.unlock()
    }
}
