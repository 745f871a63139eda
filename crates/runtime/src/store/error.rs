//! What can go wrong with the store.

use std::io;
use std::path::{Path, PathBuf};

use super::schema::{FILE, FORMAT};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use the state folder {}: {source}. Set DONEGATE_HOME to a folder that you can write", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot use the store {}: {source}. {advice}", path.display())]
    Database { path: PathBuf, source: sqlx::Error, advice: &'static str },
    #[error("the store {} has format {found}, and this donegate reads up to {FORMAT}. Upgrade donegate", path.display())]
    Newer { path: PathBuf, found: i64 },
    #[error("there is no run {0:?}. `donegate list` shows the runs")]
    UnknownRun(String),
    #[error("more than one run begins with {0:?}. Give more of the id")]
    Ambiguous(String),
    #[error(
        "event {seq} of run {run} is damaged: {cause}. Other runs are not affected, and `donegate trace {run}` prints what is left"
    )]
    Damaged { run: String, seq: u64, cause: String },
    #[error(
        "another process is working on run {0}. Watch it with `donegate show {0}`, or stop it with `donegate cancel {0}`"
    )]
    Owned(String),
    #[error("another process has taken over run {0}")]
    Fenced(String),
    #[error("cannot record an event: {0}")]
    Encode(#[from] serde_json::Error),
}

impl StoreError {
    pub(super) fn database(home: &Path, source: sqlx::Error) -> Self {
        const IO_ERROR: u32 = 10;
        const CORRUPT: u32 = 11;
        const FULL: u32 = 13;
        const NOT_A_DATABASE: u32 = 26;
        let code = source.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        let advice = match code.map(|extended| extended & 0xff) {
            Some(FULL | IO_ERROR) => {
                "The disk may be full. Free some space, then resume: every committed step is kept"
            }
            Some(CORRUPT | NOT_A_DATABASE) => {
                "The file is damaged. Restore it from a backup, or set DONEGATE_HOME to a new folder"
            }
            _ => "Check the file and its permissions, and try again",
        };
        Self::Database { path: home.join(FILE), source, advice }
    }
}
