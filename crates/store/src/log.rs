//! A run's log, open for appending by its one owner.

use std::time::{Duration, SystemTime};

use donegate_core::run::{Input, Record, State, Status, Worker};
use donegate_sandbox::awake;
use sqlx::AssertSqlSafe;

use super::owner::Owner;
use super::{Result, Store, StoreError, millis};

/// A connection keeps a prepared statement for each count.
const EVENTS_PER_INSERT: usize = 8;

/// After an error the state is ahead of the store, so the log must be dropped.
pub struct Log {
    pub(super) store: Store,
    pub(super) owner: Owner,
    state: State,
    stored: u64,
    /// The summary that this owner last stored.
    summary: Option<Summary>,
    adopted: Vec<Record>,
    is_driven: bool,
    /// How long this process had been suspended at the last commit, or when the log was opened.
    paused: Duration,
}

impl Store {
    /// Starts a new run, which is invisible until its first commit.
    pub fn begin(&self) -> Result<Log> {
        self.begin_as(None)
    }

    pub fn new_id() -> String {
        format!("{:012x}", fastrand::u64(..1 << 48))
    }

    pub fn begin_as(&self, id: Option<String>) -> Result<Log> {
        let id = id.unwrap_or_else(Self::new_id);
        Ok(self.log(self.first_owner(&id)?, State::new(id)))
    }

    pub async fn claim(&self, id: &str) -> Result<Log> {
        self.wait_for_owner(id, || self.claim_if_free(id)).await
    }

    pub async fn claim_if_free(&self, id: &str) -> Result<Option<Log>> {
        let Some(owner) = self.next_owner(id).await? else { return Ok(None) };
        Ok(Some(self.log(owner, self.state(id).await?)))
    }

    fn log(&self, owner: Owner, state: State) -> Log {
        let (store, stored) = (self.clone(), state.seq);
        let (adopted, paused) = (Vec::new(), awake::read().paused);
        Log { store, owner, state, stored, summary: None, adopted, is_driven: false, paused }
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

    /// From now on the owner performs the run's effects itself.
    pub fn mark_driven(&mut self) {
        self.is_driven = true;
    }

    /// Advances the state by the inputs, and stores the resulting events atomically.
    pub async fn commit(&mut self, inputs: impl IntoIterator<Item = Input>) -> Result<Vec<Record>> {
        self.commit_for(inputs.into_iter().collect(), CommitKind::Step).await
    }

    /// Commits, and leaves a submitted run for a driver to take, even if it has finished.
    pub async fn queue(&mut self, inputs: impl IntoIterator<Item = Input>) -> Result<()> {
        self.commit_for(inputs.into_iter().collect(), CommitKind::Queue).await.map(drop)
    }

    /// Frees the run at once. Dropping the log does it too, unless the process ends first.
    pub async fn close(self) -> State {
        self.owner.release().await;
        self.state
    }

    pub(super) async fn commit_for(
        &mut self,
        inputs: Vec<Input>,
        kind: CommitKind<'_>,
    ) -> Result<Vec<Record>> {
        let mut records = std::mem::take(&mut self.adopted);
        let adopted = records.len();
        let awake::Reading { wall, paused, .. } = awake::read();
        self.state.note_pause(paused - std::mem::replace(&mut self.paused, paused));
        // Whole milliseconds, as they are stored, so that a state is the same when folded again.
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(millis(wall) as u64);
        records.extend(inputs.into_iter().flat_map(|input| self.state.advance(input, now)));
        if records.is_empty() && matches!(kind, CommitKind::Step) {
            return Ok(records);
        }
        let bodies =
            records.iter().map(serde_json::to_string).collect::<serde_json::Result<_>>()?;
        let summary = self.summary(kind)?;
        if !self.store.run(Box::pin(self.append(bodies, &summary, kind))).await? {
            let lost = if self.stored == 0 { StoreError::Owned } else { StoreError::Fenced };
            return Err(lost(self.state.id.clone()));
        }
        if self.stored == 0 {
            self.owner.keep(&self.store, &self.state.id);
        }
        (self.stored, self.summary) = (self.state.seq, Some(summary));
        Ok(records.split_off(adopted))
    }

    fn summary(&self, kind: CommitKind) -> Result<Summary> {
        let state = &self.state;
        let is_submitted = state.settings.submitter.is_some();
        let goes_on = state.stop_reason().is_none() || state.lifecycle.follow_up_due;
        let is_queued =
            is_submitted && (matches!(kind, CommitKind::Queue) || (goes_on && !self.is_driven));
        let waits = !state.is_active() && !state.requests.open.is_empty();
        let due = match (is_queued, goes_on && (is_submitted || may_be_adopted(state))) {
            (false, false) => None,
            (false, true) if waits => state.deadline(),
            // The start time, so that the run keeps its place in the queue.
            _ => Some(state.lifecycle.started_at),
        };
        let result = (!state.is_active()).then(|| state.result());
        Ok(Summary {
            status: result.as_ref().filter(|_| !is_queued).map_or(Status::Running, |it| it.status),
            due: due.map(millis),
            is_queued,
            submitter: state.settings.submitter.clone(),
            result: result.as_ref().map(serde_json::to_string).transpose()?,
        })
    }

    /// False if another process owns the run.
    async fn append(
        &self,
        bodies: Vec<String>,
        summary: &Summary,
        kind: CommitKind<'_>,
    ) -> sqlx::Result<bool> {
        let (id, stored) = (&self.state.id, self.stored as i64);
        let mut tx = self.store.database.begin_write().await?;
        if stored == 0 {
            let create = format!(
                "INSERT INTO runs (id, created, repo, epoch, lease, seq, status, queued)
                 VALUES ($1, $2, $3, 1, {}, 0, '', 0) ON CONFLICT DO NOTHING",
                self.store.lease_sql().0
            );
            let create = sqlx::query(AssertSqlSafe(create)).bind(id);
            let create = create.bind(millis(self.state.lifecycle.started_at));
            let create = create.bind(self.state.settings.repo.to_string_lossy().into_owned());
            create.execute(&mut *tx).await?;
        }
        let advance =
            sqlx::query("UPDATE runs SET seq = $1 WHERE id = $2 AND epoch = $3 AND seq = $4");
        let advance =
            advance.bind(self.state.seq as i64).bind(id).bind(self.owner.epoch).bind(stored);
        if advance.execute(&mut *tx).await?.rows_affected() != 1 {
            return Ok(false);
        }
        // Setting these columns rewrites their indexes, so a usual step leaves them alone.
        if self.summary.as_ref() != Some(summary) {
            let update = "UPDATE runs SET status = $1, due = $2, queued = $3, result = $4,
                         submitter = $5 WHERE id = $6";
            let update = sqlx::query(update)
                .bind(summary.status.to_string())
                .bind(summary.due)
                .bind(i64::from(summary.is_queued))
                .bind(summary.result.clone())
                .bind(summary.submitter.clone());
            update.bind(id).execute(&mut *tx).await?;
        }
        // Each statement is a round trip, to a server or to SQLite's thread.
        let (mut bodies, mut seq) = (bodies.into_iter(), stored);
        while bodies.len() > 0 {
            let count = bodies.len().min(EVENTS_PER_INSERT);
            let mut insert = sqlx::query(AssertSqlSafe(insert_events(count))).bind(id);
            for body in bodies.by_ref().take(count) {
                seq += 1;
                insert = insert.bind(seq).bind(body);
            }
            insert.execute(&mut *tx).await?;
        }
        if let CommitKind::Steering(message) = kind {
            let remove = sqlx::query("DELETE FROM inbox WHERE run = $1 AND letter = $2");
            remove.bind(id).bind(message).execute(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(true)
    }
}

/// Takes the run's id, and then each event's number and body.
fn insert_events(count: usize) -> String {
    let rows = (1..=count).map(|row| format!("($1, ${}, ${})", 2 * row, 2 * row + 1));
    format!("INSERT INTO events VALUES {}", Vec::from_iter(rows).join(", "))
}

/// Whether a service may take over a run that was not submitted to it. An eval resumes its own.
fn may_be_adopted(state: &State) -> bool {
    matches!(state.worker, Worker::BuiltIn | Worker::Command) && state.settings.eval.is_none()
}

#[derive(Clone, Copy)]
pub(super) enum CommitKind<'a> {
    Step,
    /// The events record this message from the inbox.
    Steering(&'a str),
    Queue,
}

#[derive(PartialEq)]
struct Summary {
    status: Status,
    due: Option<i64>,
    is_queued: bool,
    submitter: Option<String>,
    result: Option<String>,
}
