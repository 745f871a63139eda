//! How runs stand: one, a page of them, or those that need a driver.

use std::path::Path;
use std::time::{Duration, SystemTime};

use donegate_core::run::{RunResult, Status};
use sqlx::AssertSqlSafe;

use super::{Result, Store, StoreError, millis};

/// Which runs to list. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    /// Repositories, or folders above them. Empty means any.
    pub repos: Vec<String>,
    pub submitter: Option<String>,
    /// The `next` of the page before.
    pub before: Option<String>,
    pub limit: usize,
}

#[derive(Debug, Default)]
pub struct Page {
    /// Newest first.
    pub results: Vec<RunResult>,
    /// A run that cannot be read does not hide the others.
    pub unreadable: Vec<StoreError>,
    pub next: Option<String>,
}

/// The id, when it was made, whether it is queued, whether it is leased, and the stored result.
type Row = (String, i64, i64, i64, Option<String>);

impl Store {
    /// How a run stands now. A run at rest is read from the result that was stored with it.
    pub async fn result(&self, id: &str) -> Result<RunResult> {
        let query = sqlx::query_as(self.rows("id = $1")).bind(id);
        let row = self.ask(query.fetch_optional(self.pool())).await?;
        self.result_of(row.ok_or_else(|| StoreError::UnknownRun(id.into()))?).await
    }

    async fn result_of(&self, (id, _, queued, leased, stored): Row) -> Result<RunResult> {
        let stored = stored.and_then(|json| serde_json::from_str::<RunResult>(&json).ok());
        // Asked first, or a run that finishes in between would seem to have crashed.
        let was_owned = leased == 1 || (stored.is_none() && self.is_locked(&id));
        let mut result = match stored {
            Some(result) => result,
            None => self.state(&id).await?.result(),
        };
        if queued == 1 {
            (result.status, result.success) = (Status::Running, false);
            (result.stop_reason, result.stop_message) = (None, None);
        } else if result.status == Status::Running && !was_owned && !self.is_locked(&id) {
            result.status = Status::Interrupted;
        }
        Ok(result)
    }

    /// A page may be short, or even empty, and still have a `next`.
    pub async fn page(&self, filter: &Filter) -> Result<Page> {
        let Some((conditions, texts)) = filter.conditions() else {
            return Err(StoreError::BadCursor);
        };
        let (order, limit) = ("ORDER BY created DESC, id DESC", filter.limit.max(1));
        // The inner query reads an index alone, however few runs match.
        let ids = format!("SELECT id FROM runs WHERE {conditions} {order} LIMIT {}", limit + 1);
        let mut query = sqlx::query_as::<_, Row>(self.rows(&format!("id IN ({ids}) {order}")));
        for text in texts {
            query = query.bind(text);
        }
        let mut rows = self.ask(query.persistent(false).fetch_all(self.pool())).await?;
        let mut page = Page::default();
        if rows.len() > limit {
            rows.truncate(limit);
            page.next = rows.last().map(|(id, created, ..)| format!("{created}-{id}"));
        }
        for row in rows {
            match self.result_of(row).await {
                Ok(result) if filter.status.is_some_and(|it| it != result.status) => {}
                Ok(result) => page.results.push(result),
                Err(error @ StoreError::Damaged { .. }) => page.unreadable.push(error),
                Err(error) => return Err(error),
            }
        }
        Ok(page)
    }

    /// The submitted runs that need a driver now and have none, the oldest first.
    pub async fn due(&self, limit: usize) -> Result<Vec<String>> {
        let due = self.unattended(true).await?;
        Ok(due.map(|(id, _)| id).take(limit).collect())
    }

    /// The same for the runs in these repositories that were not submitted.
    pub async fn orphans(&self, repos: &[String]) -> Result<Vec<String>> {
        let is_wanted = |repo: &str| repos.iter().any(|it| Path::new(repo).starts_with(it));
        let due = self.unattended(false).await?;
        Ok(due.filter_map(|(id, repo)| is_wanted(&repo).then_some(id)).collect())
    }

    /// Ids and repositories.
    async fn unattended(&self, submitted: bool) -> Result<impl Iterator<Item = (String, String)>> {
        let leased = self.lease_terms().1;
        let due = format!(
            "SELECT id, repo FROM runs WHERE due <= $1 AND (submitter IS NOT NULL) = {submitted}
             AND (lease IS NULL OR NOT {leased}) ORDER BY due"
        );
        let due = sqlx::query_as::<_, (String, String)>(AssertSqlSafe(due));
        let due = self.ask(due.bind(millis(SystemTime::now())).fetch_all(self.pool())).await?;
        Ok(due.into_iter().filter(|(id, _)| !self.is_locked(id)))
    }

    /// From when a run needs a driver. `None` if it has ended, or waits with no expiry.
    pub async fn due_at(&self, id: &str) -> Result<Option<SystemTime>> {
        let due = sqlx::query_scalar::<_, Option<i64>>("SELECT due FROM runs WHERE id = $1");
        let due = self.ask(due.bind(id).fetch_optional(self.pool())).await?;
        let due = due.ok_or_else(|| StoreError::UnknownRun(id.into()))?;
        Ok(due.map(|it| SystemTime::UNIX_EPOCH + Duration::from_millis(it.unsigned_abs())))
    }

    /// How many runs wait for a driver to take them.
    pub async fn queued(&self) -> Result<u64> {
        let count = "SELECT count(*) FROM runs WHERE due IS NOT NULL AND queued = 1";
        let count = sqlx::query_scalar::<_, i64>(count).fetch_one(self.pool());
        Ok(self.ask(count).await?.unsigned_abs())
    }

    /// By status. `running` includes the queued and the interrupted.
    pub async fn counts(&self) -> Result<Vec<(String, u64)>> {
        let counts = "SELECT status, count(*) FROM runs GROUP BY status";
        let counts = sqlx::query_as::<_, (String, i64)>(counts).fetch_all(self.pool());
        let counts = self.ask(counts).await?.into_iter();
        Ok(counts.map(|(status, count)| (status, count.unsigned_abs())).collect())
    }

    fn rows(&self, condition: &str) -> AssertSqlSafe<String> {
        let leased =
            format!("CAST(CASE WHEN {} THEN 1 ELSE 0 END AS BIGINT)", self.lease_terms().1);
        AssertSqlSafe(format!(
            "SELECT id, created, queued, {leased}, result FROM runs WHERE {condition}"
        ))
    }
}

impl Filter {
    /// SQL, and the texts to bind to it. `None` if the cursor is not one of ours.
    fn conditions(&self) -> Option<(String, Vec<String>)> {
        let (mut conditions, mut texts) = (vec!["1 = 1".to_owned()], Vec::new());
        let mut bind = |text: String| {
            // PostgreSQL refuses a NUL, and no stored text has one.
            texts.push(text.replace('\0', "\u{fffd}"));
            format!("${}", texts.len())
        };
        if let Some(status) = self.status {
            let stored = if status == Status::Interrupted { Status::Running } else { status };
            conditions.push(format!("status = {}", bind(stored.to_string())));
        }
        if let Some(submitter) = &self.submitter {
            conditions.push(format!("submitter = {}", bind(submitter.clone())));
        }
        if let Some(cursor) = &self.before {
            let (created, id) = cursor.split_once('-')?;
            let created: i64 = created.parse().ok()?;
            conditions.push(format!("(created, id) < ({created}, {})", bind(id.into())));
        }
        let repos = self.repos.iter().map(|repo| {
            // `0` is the character after `/`.
            let repo = repo.trim_end_matches('/');
            let [it, from, to] = ["", "/", "0"].map(|end| bind(format!("{repo}{end}")));
            format!("repo = {it} OR (repo >= {from} AND repo < {to})")
        });
        let repos: Vec<String> = repos.collect();
        if !repos.is_empty() {
            conditions.push(format!("({})", repos.join(" OR ")));
        }
        Some((conditions.join(" AND "), texts))
    }
}
