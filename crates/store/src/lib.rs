//! Storage that any number of processes share: the logs of all runs in SQLite or PostgreSQL, and
//! content-addressed blobs in a folder or an object store.

pub mod blobs;
pub mod database;
mod error;
mod filter;
mod forget;
mod inbox;
mod listing;
mod log;
mod owner;
mod schema;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::run::{Record, State};
use donegate_host::environment::Environment;

use crate::database::{Database, OnFullDisk, Pool};
pub use error::StoreError;
pub use filter::Filter;
pub use forget::{Cursor, LockedRun};
pub use listing::Page;
pub use log::Log;
pub use schema::{FORMAT, SCHEMA};

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    home: PathBuf,
    database: Database,
}

impl Store {
    pub async fn open(home: &Path, env: &Environment) -> Result<Self> {
        Self::open_or(home, env, OnFullDisk::Fail).await
    }

    pub async fn open_or(home: &Path, env: &Environment, full: OnFullDisk) -> Result<Self> {
        Ok(Self { home: home.into(), database: Database::open_or(home, env, &SCHEMA, full).await? })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Newest first.
    pub async fn ids(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT id FROM runs ORDER BY created DESC, id DESC");
        self.run(query.fetch_all(self.pool())).await
    }

    /// The id that a user means: a whole one, the start of one, or `last`.
    pub async fn find(&self, name: &str) -> Result<String> {
        let mut ids = match name.trim().to_lowercase().as_str() {
            "last" => {
                let last = "SELECT id FROM runs ORDER BY created DESC, id DESC LIMIT 1";
                self.run(sqlx::query_scalar(last).fetch_all(self.pool())).await?
            }
            start => self.ids_from(start, 2).await?,
        };
        match ids.len() {
            0 => Err(StoreError::UnknownRun(name.into())),
            1 => Ok(ids.remove(0)),
            _ => Err(StoreError::Ambiguous(name.into())),
        }
    }

    pub async fn ids_from(&self, start: &str, limit: usize) -> Result<Vec<String>> {
        if start.is_empty() || !start.chars().all(|it| it.is_ascii_graphic()) {
            return Ok(Vec::new());
        }
        let ids = sqlx::query_scalar("SELECT id FROM runs WHERE id >= $1 AND id < $2 LIMIT $3");
        let ids = ids.bind(start).bind(format!("{start}\u{7f}")).bind(limit as i64);
        self.run(ids.fetch_all(self.pool())).await
    }

    /// A run's events as they are stored, one JSON object each.
    pub async fn lines(&self, id: &str) -> Result<Vec<String>> {
        self.lines_after(id, 0, usize::MAX).await
    }

    pub async fn lines_after(&self, id: &str, seq: u64, limit: usize) -> Result<Vec<String>> {
        let query = "SELECT body FROM events WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        let [seq, limit] = [seq, limit as u64].map(|it| i64::try_from(it).unwrap_or(i64::MAX));
        let query = sqlx::query_scalar(query).bind(id).bind(seq).bind(limit);
        self.run(query.fetch_all(self.pool())).await
    }

    pub async fn length(&self, id: &str) -> Result<u64> {
        let seq = sqlx::query_scalar::<_, i64>("SELECT seq FROM runs WHERE id = $1").bind(id);
        let seq = self.run(seq.fetch_optional(self.pool())).await?;
        Ok(seq.ok_or_else(|| StoreError::UnknownRun(id.into()))?.unsigned_abs())
    }

    pub async fn records(&self, id: &str) -> Result<Vec<Record>> {
        // The count is read first, since a live run can only add events after it.
        let count = self.length(id).await?;
        let damaged = |seq, cause: String| StoreError::Damaged { run: id.into(), seq, cause };
        let mut records = Vec::new();
        for (seq, line) in (1..).zip(self.lines(id).await?) {
            match serde_json::from_str::<Record>(&line) {
                Ok(record) if record.seq == seq => records.push(record),
                Ok(_) => return Err(damaged(seq, "it is missing".into())),
                Err(error) => return Err(damaged(seq, error.to_string())),
            }
        }
        match records.len() as u64 {
            found if found < count => Err(damaged(found + 1, "it is missing".into())),
            _ => Ok(records),
        }
    }

    pub async fn state(&self, id: &str) -> Result<State> {
        let mut state = State::new(id.into());
        self.records(id).await?.iter().for_each(|record| state.apply(record));
        Ok(state)
    }

    fn pool(&self) -> &Pool {
        self.database.pool()
    }

    async fn run<T>(&self, query: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        self.database.in_time(query).await.map_err(self.database.failed())
    }
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
