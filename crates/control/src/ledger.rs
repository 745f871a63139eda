//! Control's tables, in a file of their own with a format of its own, so that runs never wait for
//! them. PostgreSQL takes the same SQL.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Connection, SqliteConnection};
use tokio::sync::{Mutex, MutexGuard};

use crate::{ControlError, Result};

pub(crate) const FILE: &str = "control.db";
/// The version of the tables, and of the JSON in them.
pub(crate) const FORMAT: i64 = 1;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS control_format (version BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS releases (
        id TEXT PRIMARY KEY, -- the start of the body's digest
        name TEXT NOT NULL, created TEXT NOT NULL, body TEXT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS decisions (
        name TEXT NOT NULL, seq BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (name, seq)
    );
    CREATE TABLE IF NOT EXISTS evals (
        id TEXT PRIMARY KEY, created TEXT NOT NULL, body TEXT NOT NULL,
        open_plan TEXT -- the body's digest, until every run has been judged
    );
    CREATE TABLE IF NOT EXISTS trials (
        eval TEXT NOT NULL, cell BIGINT NOT NULL, run TEXT NOT NULL, outcome TEXT NOT NULL,
        PRIMARY KEY (eval, cell, run)
    );
    CREATE TABLE IF NOT EXISTS canary_runs (
        canary TEXT NOT NULL, key TEXT NOT NULL, run TEXT NOT NULL, on_canary BIGINT NOT NULL,
        seen BIGINT, -- the order in which the outcomes became known
        outcome TEXT,
        PRIMARY KEY (canary, key)
    );";

#[derive(Clone)]
pub(crate) struct Ledger(Arc<Mutex<SqliteConnection>>);

impl Ledger {
    pub(crate) async fn open(home: &Path) -> Result<Self> {
        // SQLite does not wait for a process that is turning the write-ahead log on.
        let path = home.join("locks/.control");
        let first = File::create(&path).map_err(ControlError::file(&path))?;
        while first.try_lock().is_err_and(|it| matches!(it, std::fs::TryLockError::WouldBlock)) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let options = SqliteConnectOptions::new()
            .filename(home.join(FILE))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_mins(1));
        let mut connection = SqliteConnection::connect_with(&options).await?;
        let has_tables = sqlx::query("SELECT 1 FROM sqlite_master WHERE name = 'control_format'");
        if has_tables.fetch_optional(&mut connection).await?.is_none() {
            let mut change = connection.begin().await?;
            sqlx::raw_sql(TABLES).execute(&mut *change).await?;
            let format = sqlx::query("INSERT INTO control_format VALUES ($1)").bind(FORMAT);
            format.execute(&mut *change).await?;
            change.commit().await?;
        }
        let format = sqlx::query_scalar("SELECT version FROM control_format");
        match format.fetch_one(&mut connection).await? {
            FORMAT => Ok(Self(Arc::new(Mutex::new(connection)))),
            found => Err(ControlError::Newer(found)),
        }
    }

    pub(crate) async fn connection(&self) -> MutexGuard<'_, SqliteConnection> {
        self.0.lock().await
    }
}

pub(crate) fn decode_all<T: DeserializeOwned>(bodies: &[String]) -> Result<Vec<T>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}

/// As text that sorts in the order of time.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
