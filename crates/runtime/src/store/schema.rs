//! The tables, in SQL that PostgreSQL takes too.

use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Connection, SqliteConnection};

use super::{Result, StoreError, lock};

pub(super) const FILE: &str = "runs.db";
/// The version of the tables, the events and the blobs that they name.
pub const FORMAT: i64 = 1;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS runs (
        id TEXT PRIMARY KEY,
        created BIGINT NOT NULL, -- milliseconds since 1970
        epoch BIGINT NOT NULL,   -- rises with each owner, which fences the one before
        seq BIGINT NOT NULL,     -- of the last event
        result TEXT              -- derived from the events, while the run is at rest
    );
    CREATE TABLE IF NOT EXISTS events (
        run TEXT NOT NULL, seq BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, seq)
    );
    CREATE TABLE IF NOT EXISTS inbox (
        run TEXT NOT NULL, letter TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, letter)
    );";

pub(super) async fn connect(home: &Path) -> Result<SqliteConnection> {
    // SQLite does not wait for a process that is turning the write-ahead log on.
    let _first = lock::wait_for(&home.join("locks/.store")).await?;
    let failed = |source| StoreError::database(home, source);
    let options = SqliteConnectOptions::new()
        .filename(home.join(FILE))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_mins(1));
    let mut connection = SqliteConnection::connect_with(&options).await.map_err(failed)?;
    match format(&mut connection).await.map_err(failed)? {
        FORMAT => Ok(connection),
        found => Err(StoreError::Newer { path: home.join(FILE), found }),
    }
}

async fn format(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let has_tables = sqlx::query("SELECT 1 FROM sqlite_master WHERE name = 'format'");
    if has_tables.fetch_optional(&mut *connection).await?.is_none() {
        let mut change = connection.begin_with("BEGIN IMMEDIATE").await?;
        sqlx::raw_sql(TABLES).execute(&mut *change).await?;
        sqlx::query("INSERT INTO format VALUES ($1)").bind(FORMAT).execute(&mut *change).await?;
        change.commit().await?;
    }
    sqlx::query_scalar("SELECT version FROM format").fetch_one(connection).await
}
