//! A run's log, in the hands of its one owner.

use std::fs::File;
use std::time::{Duration, SystemTime};

use donegate_core::run::{Input, Record, State};
use sqlx::{Connection, SqliteConnection};

use super::{Result, Store, StoreError, lock};

/// How long a claim waits for a process that only looks at the lock, or is just dying.
const PATIENCE: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_millis(10);

/// After an error the state is ahead of the store, so the log must be dropped.
pub struct Log {
    pub(super) store: Store,
    state: State,
    epoch: i64,
    /// The last event that is in the store.
    stored: u64,
    adopted: Vec<Record>,
    _lock: File,
}

impl Store {
    /// A new run. Nothing shows of it until its first commit.
    pub fn begin(&self) -> Result<Log> {
        self.begin_as(None)
    }

    pub fn new_id() -> String {
        format!("{:012x}", fastrand::u64(..1 << 48))
    }

    pub(crate) fn begin_as(&self, id: Option<String>) -> Result<Log> {
        let id = id.unwrap_or_else(Self::new_id);
        let lock =
            lock::take(&self.lock_path(&id))?.ok_or_else(|| StoreError::Owned(id.clone()))?;
        Ok(Log {
            store: self.clone(),
            state: State::new(id),
            epoch: 1,
            stored: 0,
            adopted: Vec::new(),
            _lock: lock,
        })
    }

    pub async fn claim(&self, id: &str) -> Result<Log> {
        for _ in 0..PATIENCE.as_millis() / RETRY.as_millis() {
            if let Some(log) = self.claim_if_free(id).await? {
                return Ok(log);
            }
            tokio::time::sleep(RETRY).await;
        }
        Err(StoreError::Owned(id.into()))
    }

    pub async fn claim_if_free(&self, id: &str) -> Result<Option<Log>> {
        let Some(lock) = lock::take(&self.lock_path(id))? else { return Ok(None) };
        let raise =
            sqlx::query_scalar("UPDATE runs SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch");
        let raised = raise.bind(id).fetch_all(&mut *self.connection.lock().await).await;
        let epoch = raised.map_err(self.failed())?.pop();
        let epoch = epoch.ok_or_else(|| StoreError::UnknownRun(id.into()))?;
        let state = self.state(id).await?;
        Ok(Some(Log {
            store: self.clone(),
            stored: state.seq,
            state,
            epoch,
            adopted: Vec::new(),
            _lock: lock,
        }))
    }
}

impl Log {
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Begins a new log with the events of another. They are stored with the first commit.
    pub fn adopt(&mut self, records: Vec<Record>) {
        records.iter().for_each(|record| self.state.apply(record));
        self.adopted = records;
    }

    /// Takes in the inputs, and stores all that follows from them or none of it.
    pub async fn commit(&mut self, inputs: impl IntoIterator<Item = Input>) -> Result<Vec<Record>> {
        self.commit_for(inputs.into_iter().collect(), None).await
    }

    pub(super) async fn commit_for(
        &mut self,
        inputs: Vec<Input>,
        letter: Option<&str>,
    ) -> Result<Vec<Record>> {
        let mut records = std::mem::take(&mut self.adopted);
        let adopted = records.len();
        // Whole milliseconds, as they are stored, so that a state is the same when folded again.
        let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        records.extend(inputs.into_iter().flat_map(|input| self.state.advance(input, now)));
        if records.is_empty() && letter.is_none() {
            return Ok(records);
        }
        let at_rest =
            (!self.state.is_active()).then(|| serde_json::to_string(&self.state.result()));
        let batch = Batch {
            bodies: records.iter().map(serde_json::to_string).collect::<serde_json::Result<_>>()?,
            result: at_rest.transpose()?,
            millis: millis as i64,
            letter,
        };
        let appended = self.append(&mut *self.store.connection.lock().await, batch).await;
        if !appended.map_err(self.store.failed())? {
            return Err(StoreError::Fenced(self.state.id.clone()));
        }
        self.stored = self.state.seq;
        Ok(records.split_off(adopted))
    }

    /// False if another owner has come since.
    async fn append(
        &self,
        connection: &mut SqliteConnection,
        batch: Batch<'_>,
    ) -> sqlx::Result<bool> {
        let (id, stored) = (&self.state.id, self.stored as i64);
        let mut change = connection.begin_with("BEGIN IMMEDIATE").await?;
        if stored == 0 {
            let create = sqlx::query("INSERT INTO runs VALUES ($1, $2, $3, 0, NULL)");
            create.bind(id).bind(batch.millis).bind(self.epoch).execute(&mut *change).await?;
        }
        let advance =
            "UPDATE runs SET seq = $1, result = $2 WHERE id = $3 AND epoch = $4 AND seq = $5";
        let advance = sqlx::query(advance).bind(self.state.seq as i64).bind(batch.result);
        let advance = advance.bind(id).bind(self.epoch).bind(stored);
        if advance.execute(&mut *change).await?.rows_affected() != 1 {
            return Ok(false);
        }
        for (seq, body) in (stored + 1..).zip(batch.bodies) {
            let insert = sqlx::query("INSERT INTO events VALUES ($1, $2, $3)");
            insert.bind(id).bind(seq).bind(body).execute(&mut *change).await?;
        }
        if let Some(letter) = batch.letter {
            let remove = sqlx::query("DELETE FROM inbox WHERE run = $1 AND letter = $2");
            remove.bind(id).bind(letter).execute(&mut *change).await?;
        }
        change.commit().await?;
        Ok(true)
    }
}

struct Batch<'a> {
    bodies: Vec<String>,
    result: Option<String>,
    millis: i64,
    /// The inbox entry that these events answer.
    letter: Option<&'a str>,
}
