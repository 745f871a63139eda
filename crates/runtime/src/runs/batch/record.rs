//! What a batch keeps between processes: the run of each task, and the bases that they share.
//!
//! The file holds only ids, digests and amounts, so `forget` has nothing to delete in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use donegate_core::digest::Digest;
use donegate_host::privacy::make_private;
use donegate_host::waiting::holder;
use donegate_store::database::lock;
use donegate_store::{Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::runs::{Result, RunError};

/// How long to wait for the lock of a process that is dying.
const PATIENCE: Duration = Duration::from_millis(1500);

/// Bases, by a digest of the settings that decide what a base holds.
pub type Bases = BTreeMap<String, Digest>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// Empty once every task has had its turn, so that later tasks start from the source as it is.
    pub(super) bases: Bases,
    pub(super) tasks: BTreeMap<String, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Saved before the run exists: the id of a local run, and a server's idempotency key.
    pub(super) key: String,
    /// The id that a server gave the run, or else `key`.
    pub(super) run: String,
    /// Whether the run's cost budget was lowered to what the batch had left.
    pub(super) is_capped: bool,
    /// What the run had cost when the batch last came to its end. A later cap does not count it.
    pub(super) settled_usd: f64,
}

impl Entry {
    pub(super) fn for_new_run() -> Self {
        let key = Store::new_id();
        Self { run: key.clone(), key, is_capped: false, settled_usd: 0.0 }
    }
}

/// A batch's file, which only this process may use while this lives.
pub(super) struct RecordFile {
    folder: PathBuf,
    path: PathBuf,
    _lock: File,
}

impl RecordFile {
    pub(super) async fn lock(home: &Path, name: &str) -> Result<Self> {
        let folder = home.join("batches");
        make_private(home).and_then(|()| fs::create_dir_all(&folder)).map_err(unusable(&folder))?;
        let (lock_path, began) = (folder.join(format!("{name}.lock")), Instant::now());
        loop {
            if let Some(held) = lock::take(&lock_path)? {
                return Ok(Self { path: folder.join(format!("{name}.json")), folder, _lock: held });
            } else if began.elapsed() > PATIENCE {
                return Err(RunError::WrongCall(format!(
                    "{} is working on this batch. Wait for it, or see its runs with `donegate status`",
                    holder(&lock_path).unwrap_or_else(|| "another process".into())
                )));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) fn load(&self) -> Result<Record> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Record::default()),
            read => read.map_err(unusable(&self.folder))?,
        };
        serde_json::from_slice(&bytes).map_err(|error| {
            RunError::WrongCall(format!(
                "the record of this batch is damaged: {error}. To run every task again, remove {}",
                self.path.display()
            ))
        })
    }

    /// Replaces the file atomically and durably.
    pub(super) fn save(&self, record: &Record) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&serde_json::to_vec(record)?)?;
            draft.as_file().sync_data()?;
            draft.persist(&self.path)?;
            File::open(&self.folder)?.sync_all()
        };
        Ok(write().map_err(unusable(&self.folder))?)
    }
}

fn unusable(folder: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Folder { path: folder.into(), source }
}
