//! The SQLite backend: a file that any number of processes on one machine share.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::Executor;
use sqlx::any::AnyPoolOptions;
use url::Url;

use super::{Database, OnFullDisk, Pool, Schema, create, lock};
use crate::{Result, StoreError};

/// `synchronous` is left at FULL, the bundled SQLite's default.
const BUSY_TIMEOUT: &str = "PRAGMA busy_timeout = 60000";
const EXCLUSIVE: &str = "PRAGMA busy_timeout = 60000; PRAGMA locking_mode = EXCLUSIVE";
const WAL: &str = "PRAGMA journal_mode = WAL";

const IO_ERROR: u32 = 10;
const CORRUPT: u32 = 11;
const FULL: u32 = 13;
const NOT_A_DATABASE: u32 = 26;

pub(super) async fn open(home: &Path, schema: &Schema, full: OnFullDisk) -> Result<Database> {
    let unusable = |source| StoreError::Folder { path: home.into(), source };
    let file = home.canonicalize().map_err(unusable)?.join(format!("{}.db", schema.name));
    let url = Url::from_file_path(&file).expect("a canonical path is absolute");
    let connect = |connections: u32, pragmas: &'static str| {
        let pool = AnyPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_mins(2))
            .test_before_acquire(false)
            .idle_timeout(None)
            .max_lifetime(None)
            .after_connect(move |it, _| {
                Box::pin(async move { it.execute(pragmas).await.map(drop) })
            })
            .connect_lazy(&format!("sqlite://{}?mode=rwc", url.path()))
            .map_err(|error| unusable(io::Error::other(error)))?;
        let database =
            Database::new(home, Pool::Sqlite(pool.clone()), &file.to_string_lossy(), full);
        Ok::<_, StoreError>((database, pool))
    };
    let (mut database, pool) = connect(4, BUSY_TIMEOUT)?;

    // SQLite does not wait for a process that is turning the write-ahead log on.
    let _first = lock::wait_for(&home.join(format!("locks/.{}", schema.name))).await?;
    // Creates the file as private, which SQLite would not. SQLite reports any real failure.
    drop(File::options().write(true).create_new(true).mode(0o600).open(&file));
    if let Err(error) = pool.execute(WAL).await {
        if full == OnFullDisk::Fail || !matches!(code(&error), Some(FULL | IO_ERROR)) {
            return Err(database.failed()(error));
        }
        pool.close().await;
        database = connect(1, EXCLUSIVE)?.0;
        database.pool.execute(WAL).await.map_err(database.failed())?;
    }
    if !database.has(schema, "SELECT 1 FROM sqlite_master WHERE name = 'formats'").await? {
        let tx = database.begin_write().await.map_err(database.failed())?;
        create(*tx, schema, schema.tables.into()).await.map_err(database.failed())?;
    }
    Ok(database)
}

fn code(error: &sqlx::Error) -> Option<u32> {
    Some(error.as_database_error()?.code()?.parse::<u32>().ok()? & 0xff)
}

pub(super) fn advice(error: &sqlx::Error) -> &'static str {
    match code(error) {
        Some(FULL | IO_ERROR) => {
            "The disk may be full. Free some space, then resume: every committed step is kept"
        }
        Some(CORRUPT | NOT_A_DATABASE) => {
            "The file is damaged. Restore it from a backup, or set DONEGATE_HOME to a new folder"
        }
        _ => "Check the file and its permissions, and try again",
    }
}

impl Database {
    /// Free pages and the write-ahead log keep deleted rows, so both are rewritten. On PostgreSQL
    /// that is the operator's job.
    pub async fn erase_deleted(&self) -> Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        let erase = async {
            sqlx::query("VACUUM").execute(self.pool()).await?;
            let is_busy = sqlx::query_scalar::<_, i64>("PRAGMA wal_checkpoint(TRUNCATE)");
            match is_busy.fetch_all(self.pool()).await?[..] {
                [0] => Ok(()),
                _ => Err(sqlx::Error::Io(io::Error::other("another process is still reading it"))),
            }
        };
        erase.await.map_err(self.failed())
    }
}
