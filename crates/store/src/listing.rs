//! Queries on the state of runs: one run, a page of them, or those that need a driver.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use donegate_core::run::{Event, Record, RunResult, Status};
use donegate_core::settings::Settings;
use sqlx::AssertSqlSafe;

use super::filter::Filter;
use super::{Result, Store, StoreError, millis};

/// Bounds the work of a search that few runs match. Its page is then short, and has a `next`.
const MAX_ROWS_READ: usize = 2000;

#[derive(Debug, Default)]
pub struct Page {
    pub results: Vec<RunResult>,
    /// A run that cannot be read does not hide the others.
    pub unreadable: Vec<StoreError>,
    pub next: Option<String>,
}

/// The id, when it was made, whether it is queued, whether it is leased, and the stored result.
type Row = (String, i64, i64, i64, Option<String>);

impl Store {
    /// A run's current result. An inactive run's comes from its row, without folding the log.
    pub async fn result(&self, id: &str) -> Result<RunResult> {
        let query = sqlx::query_as(self.rows("id = $1")).bind(id);
        let row = self.run(query.fetch_optional(self.pool())).await?;
        self.result_of(row.ok_or_else(|| StoreError::UnknownRun(id.into()))?).await
    }

    async fn result_of(&self, (id, _, queued, leased, stored): Row) -> Result<RunResult> {
        let stored = stored.and_then(|json| serde_json::from_str::<RunResult>(&json).ok());
        // Checked before the log is read, or a run that ends in between would seem to have crashed.
        let was_owned = leased == 1 || (stored.is_none() && self.is_locked(&id));
        let mut result = match stored {
            Some(result) => result,
            None => self.state(&id).await?.result(),
        };
        if queued == 1 {
            (result.status, result.success) = (Status::Running, false);
            (result.stop_reason, result.stop_message, result.advice) = (None, None, None);
            result.queued = true;
        } else if result.status == Status::Running && !was_owned && !self.is_locked(&id) {
            result.status = Status::Interrupted;
        }
        Ok(result)
    }

    /// A page may be short, or even empty, and still have a `next`.
    pub async fn page(&self, filter: &Filter) -> Result<Page> {
        let (limit, mut read) = (filter.limit.max(1), 0);
        let mut page = Page { next: filter.before.clone(), ..Page::default() };
        loop {
            let rows = self.rows_before(filter, page.next.as_deref(), limit + 1).await?;
            let is_last = rows.len() <= limit;
            for row in rows {
                if page.results.len() == limit || read == MAX_ROWS_READ.max(limit) {
                    return Ok(page);
                }
                read += 1;
                page.next = Some(format!("{}-{}", row.1, row.0));
                match self.result_of(row).await {
                    Ok(result) => page.results.extend(filter.admits(&result).then_some(result)),
                    Err(error @ StoreError::Damaged { .. }) => page.unreadable.push(error),
                    Err(error) => return Err(error),
                }
            }
            if is_last {
                return Ok(Page { next: None, ..page });
            }
        }
    }

    async fn rows_before(
        &self,
        filter: &Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let (conditions, texts) = filter.conditions(cursor).ok_or(StoreError::BadCursor)?;
        let order = "ORDER BY created DESC, id DESC";
        // Unless it searches the results, the inner query reads an index alone.
        let ids = format!("SELECT id FROM runs WHERE {conditions} {order} LIMIT {limit}");
        let mut query = sqlx::query_as::<_, Row>(self.rows(&format!("id IN ({ids}) {order}")));
        for text in texts {
            query = query.bind(text);
        }
        self.run(query.persistent(false).fetch_all(self.pool())).await
    }

    /// The submitted runs that need a driver now and have none, the oldest first.
    pub async fn due(&self, limit: usize) -> Result<Vec<String>> {
        let due = self.unowned(true).await?;
        Ok(due.map(|(id, _)| id).take(limit).collect())
    }

    /// As [`Store::due`], for the runs in these repositories that were not submitted.
    pub async fn orphans(&self, repos: &[String]) -> Result<Vec<String>> {
        let is_wanted = |repo: &str| repos.iter().any(|it| Path::new(repo).starts_with(it));
        let due = self.unowned(false).await?;
        Ok(due.filter_map(|(id, repo)| is_wanted(&repo).then_some(id)).collect())
    }

    /// The id and repository of each run that is due and has no owner.
    async fn unowned(&self, submitted: bool) -> Result<impl Iterator<Item = (String, String)>> {
        let leased = self.lease_sql().1;
        let due = format!(
            "SELECT id, repo FROM runs WHERE due <= $1 AND (submitter IS NOT NULL) = {submitted}
             AND (lease IS NULL OR NOT {leased}) ORDER BY due"
        );
        let due = sqlx::query_as::<_, (String, String)>(AssertSqlSafe(due));
        let due = self.run(due.bind(millis(SystemTime::now())).fetch_all(self.pool())).await?;
        Ok(due.into_iter().filter(|(id, _)| !self.is_locked(id)))
    }

    /// When a run next needs a driver. `None` if it has ended, or waits with no expiry.
    pub async fn due_at(&self, id: &str) -> Result<Option<SystemTime>> {
        let due = sqlx::query_scalar::<_, Option<i64>>("SELECT due FROM runs WHERE id = $1");
        let due = self.run(due.bind(id).fetch_optional(self.pool())).await?;
        let due = due.ok_or_else(|| StoreError::UnknownRun(id.into()))?;
        Ok(due.map(|it| SystemTime::UNIX_EPOCH + Duration::from_millis(it.unsigned_abs())))
    }

    pub async fn queued(&self) -> Result<u64> {
        let count = "SELECT count(*) FROM runs WHERE due IS NOT NULL AND queued = 1";
        let count = sqlx::query_scalar::<_, i64>(count).fetch_one(self.pool());
        Ok(self.run(count).await?.unsigned_abs())
    }

    /// By status. `running` includes the queued and the interrupted.
    pub async fn counts(&self) -> Result<Vec<(String, u64)>> {
        let counts = "SELECT status, count(*) FROM runs GROUP BY status";
        let counts = sqlx::query_as::<_, (String, i64)>(counts).fetch_all(self.pool());
        let counts = self.run(counts).await?.into_iter();
        Ok(counts.map(|(status, count)| (status, count.unsigned_abs())).collect())
    }

    /// Each run's id and repository, newest first.
    pub async fn origins(&self) -> Result<Vec<(String, PathBuf)>> {
        let all = "SELECT id, repo FROM runs ORDER BY created DESC, id DESC";
        let all =
            self.run(sqlx::query_as::<_, (String, String)>(all).fetch_all(self.pool())).await?;
        Ok(all.into_iter().map(|(id, repo)| (id, repo.into())).collect())
    }

    pub async fn first_settings(&self, id: &str) -> Result<Settings> {
        let first = self.lines_after(id, 0, 1).await?.pop().unwrap_or_default();
        let cause = match serde_json::from_str(&first) {
            Ok(Record { event: Event::RunStart { settings, .. }, .. }) => return Ok(*settings),
            Ok(_) => "it is missing".into(),
            Err(error) => error.to_string(),
        };
        Err(StoreError::Damaged { run: id.into(), seq: 1, cause })
    }

    /// The submitted runs that have a driver, or will need one by then.
    pub async fn busy_by(&self, time: SystemTime) -> Result<Vec<String>> {
        let busy = "SELECT id FROM runs WHERE due <= $1 AND submitter IS NOT NULL ORDER BY due";
        self.run(sqlx::query_scalar(busy).bind(millis(time)).fetch_all(self.pool())).await
    }

    fn rows(&self, condition: &str) -> AssertSqlSafe<String> {
        let leased = format!("CAST(CASE WHEN {} THEN 1 ELSE 0 END AS BIGINT)", self.lease_sql().1);
        AssertSqlSafe(format!(
            "SELECT id, created, queued, {leased}, result FROM runs WHERE {condition}"
        ))
    }
}
