//! The errors of the database of runs.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use the state folder {}: {source}. Set DONEGATE_HOME to a folder that you can write", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("{0}")]
    Address(String),
    #[error("cannot use the store {place}: {source}. {advice}")]
    Database { place: String, source: sqlx::Error, advice: &'static str },
    #[error(
        "the store {place} has format {found}, and this donegate reads up to {known}. Upgrade donegate"
    )]
    Newer { place: String, found: i64, known: i64 },
    #[error("no row was copied, because of the table {table}: {cause}")]
    Copy { table: String, cause: String },
    #[error("the cursor is not one that a page gave. Start again from the first page")]
    BadCursor,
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
    #[error(
        "the deleted runs are gone, but the store's file may still hold their words: {0}. `donegate gc` tries again to erase them"
    )]
    Unerased(Box<StoreError>),
    #[error("another process has taken over run {0}")]
    Fenced(String),
    #[error("cannot record an event: {0}")]
    Encode(#[from] serde_json::Error),
}
