//! A file that any number of processes on one machine share.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::Executor;
use sqlx::any::AnyPoolOptions;
use url::Url;

use super::{Database, Pool, Schema, create, lock};
use crate::store::StoreError;

/// Commits are synchronous in full, which is the bundled SQLite's default.
const PATIENCE: &str = "PRAGMA busy_timeout = 60000";

pub(super) async fn open(home: &Path, schema: &Schema) -> Result<Database, StoreError> {
    let unusable = |source| StoreError::Folder { path: home.into(), source };
    let file = home.canonicalize().map_err(unusable)?.join(format!("{}.db", schema.name));
    let url = Url::from_file_path(&file).expect("a canonical path is absolute");
    let pool = AnyPoolOptions::new()
        .max_connections(4)
        .acquire_timeout(Duration::from_mins(2))
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(|it, _| Box::pin(async { it.execute(PATIENCE).await.map(drop) }))
        .connect_lazy(&format!("sqlite://{}?mode=rwc", url.path()))
        .map_err(|error| unusable(std::io::Error::other(error)))?;
    let place = file.to_string_lossy().into();
    let database = Database { home: home.into(), pool: Pool::Sqlite(pool), place };

    // SQLite does not wait for a process that is turning the write-ahead log on.
    let _first = lock::wait_for(&home.join(format!("locks/.{}", schema.name))).await?;
    // SQLite would let others read it. If this fails, SQLite finds the file, or says what is wrong.
    drop(File::options().write(true).create_new(true).mode(0o600).open(&file));
    database.pool.execute("PRAGMA journal_mode = WAL").await.map_err(database.failed())?;
    if !database.has(schema, "SELECT 1 FROM sqlite_master WHERE name = 'formats'").await? {
        let change = database.begin_write().await.map_err(database.failed())?;
        create(*change, schema, schema.tables.into()).await.map_err(database.failed())?;
    }
    Ok(database)
}

pub(super) fn advice(error: &sqlx::Error) -> &'static str {
    const IO_ERROR: u32 = 10;
    const CORRUPT: u32 = 11;
    const FULL: u32 = 13;
    const NOT_A_DATABASE: u32 = 26;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    match code.map(|extended| extended & 0xff) {
        Some(FULL | IO_ERROR) => {
            "The disk may be full. Free some space, then resume: every committed step is kept"
        }
        Some(CORRUPT | NOT_A_DATABASE) => {
            "The file is damaged. Restore it from a backup, or set DONEGATE_HOME to a new folder"
        }
        _ => "Check the file and its permissions, and try again",
    }
}
