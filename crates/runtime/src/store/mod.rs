//! The logs of all runs, in one SQLite file that any number of processes share.

mod error;
mod inbox;
mod lock;
mod log;
mod schema;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::run::{Record, RunResult, State, Status};
use sqlx::SqliteConnection;
use tokio::sync::Mutex;

pub use error::StoreError;
pub use log::Log;
pub use schema::FORMAT;

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    home: PathBuf,
    connection: Arc<Mutex<SqliteConnection>>,
}

impl Store {
    pub async fn open(home: &Path) -> Result<Self> {
        // The logs hold the user's code and whatever their commands printed.
        let made = DirBuilder::new().recursive(true).mode(0o700).create(home.join("locks"));
        made.map_err(|source| StoreError::Folder { path: home.into(), source })?;
        let connection = schema::connect(home).await?;
        Ok(Self { home: home.into(), connection: Arc::new(Mutex::new(connection)) })
    }

    /// Newest first.
    pub async fn ids(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT id FROM runs ORDER BY created DESC, id");
        query.fetch_all(&mut *self.connection.lock().await).await.map_err(self.failed())
    }

    /// The id that a user means: a whole one, the start of one, or `last`.
    pub async fn find(&self, name: &str) -> Result<String> {
        let wanted = name.trim().to_lowercase();
        let mut ids = self.ids().await?;
        match wanted.as_str() {
            "last" => ids.truncate(1),
            start => ids.retain(|id| !start.is_empty() && id.starts_with(start)),
        }
        match ids.len() {
            0 => Err(StoreError::UnknownRun(name.into())),
            1 => Ok(ids.remove(0)),
            _ => Err(StoreError::Ambiguous(name.into())),
        }
    }

    /// A run's events as they are stored, one JSON object each.
    pub async fn lines(&self, id: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT body FROM events WHERE run = $1 ORDER BY seq");
        query.bind(id).fetch_all(&mut *self.connection.lock().await).await.map_err(self.failed())
    }

    pub async fn records(&self, id: &str) -> Result<Vec<Record>> {
        // The count comes first: a live run may only add to it before the events are read.
        let count = sqlx::query_scalar::<_, i64>("SELECT seq FROM runs WHERE id = $1").bind(id);
        let count = count.fetch_optional(&mut *self.connection.lock().await).await;
        let count =
            count.map_err(self.failed())?.ok_or_else(|| StoreError::UnknownRun(id.into()))?;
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
            found if found < count.unsigned_abs() => {
                Err(damaged(found + 1, "it is missing".into()))
            }
            _ => Ok(records),
        }
    }

    pub async fn state(&self, id: &str) -> Result<State> {
        let mut state = State::new(id.into());
        self.records(id).await?.iter().for_each(|record| state.apply(record));
        Ok(state)
    }

    /// How a run stands now. A run at rest is read from the result that was stored with it.
    pub async fn result(&self, id: &str) -> Result<RunResult> {
        // Asked first, or a run that finishes in between would seem to have crashed.
        let was_owned = lock::is_held(&self.lock_path(id));
        let query =
            sqlx::query_scalar::<_, Option<String>>("SELECT result FROM runs WHERE id = $1");
        let stored = query.bind(id).fetch_optional(&mut *self.connection.lock().await).await;
        let stored = stored.map_err(self.failed())?.flatten();
        let mut result = match stored.and_then(|json| serde_json::from_str(&json).ok()) {
            Some(result) => result,
            None => self.state(id).await?.result(),
        };
        if result.status == Status::Running && !was_owned && !lock::is_held(&self.lock_path(id)) {
            result.status = Status::Interrupted;
        }
        Ok(result)
    }

    fn lock_path(&self, id: &str) -> PathBuf {
        self.home.join("locks").join(id)
    }

    fn failed(&self) -> impl Fn(sqlx::Error) -> StoreError {
        |source| StoreError::database(&self.home, source)
    }
}
