//! Run ownership: a file lock on SQLite, and a lease on PostgreSQL.
//!
//! Both only keep processes from working at the same time. The log's integrity comes from the
//! fencing epoch, which a new owner raises and every commit checks.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use donegate_host::waiting::Wait;
use sqlx::AssertSqlSafe;
use tokio::task::AbortHandle;

use super::{Result, Store, StoreError};
use crate::database::lock;

const LEASE: Duration = Duration::from_secs(4);
const RENEWAL: Duration = Duration::from_secs(1);
/// How long a claim waits for a process that is only probing the lock, or is dying.
const PATIENCE: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_millis(10);

/// The server's clock, so that the machines' clocks need not agree.
const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

pub(super) struct Owner {
    pub(super) epoch: i64,
    _lock: Option<File>,
    lease: Option<Lease>,
}

struct Lease {
    store: Store,
    run: String,
    renewing: AbortHandle,
    is_lost: Arc<AtomicBool>,
}

impl Store {
    /// The owner of a run that has no row yet.
    pub(super) fn first_owner(&self, id: &str) -> Result<Owner> {
        let owned = || StoreError::Owned(id.into());
        let lock = match self.database.is_shared() {
            true => None,
            false => Some(lock::take(&self.lock_path(id))?.ok_or_else(owned)?),
        };
        Ok(Owner { epoch: 1, _lock: lock, lease: None })
    }

    /// `None` if the run has a live owner.
    pub(super) async fn next_owner(&self, id: &str) -> Result<Option<Owner>> {
        let (lock, raise) = if self.database.is_shared() {
            let raise = AssertSqlSafe(format!(
                "UPDATE runs SET epoch = epoch + 1, lease = {NOW} + $2 \
                 WHERE id = $1 AND (lease IS NULL OR lease <= {NOW}) RETURNING epoch"
            ));
            (None, sqlx::query_scalar(raise).bind(id).bind(LEASE.as_millis() as i64))
        } else {
            let Some(lock) = lock::take(&self.lock_path(id))? else { return Ok(None) };
            let raise = "UPDATE runs SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch";
            (Some(lock), sqlx::query_scalar(raise).bind(id))
        };
        let Some(epoch) = self.run(raise.fetch_all(self.pool())).await?.pop() else {
            return self.length(id).await.map(|_| None);
        };
        let mut owner = Owner { epoch, _lock: lock, lease: None };
        owner.keep(self, id);
        Ok(Some(owner))
    }

    /// Repeats `take` for as long as the run's owner may turn out to be dead.
    pub(super) async fn wait_for_owner<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        id: &str,
        take: impl Fn() -> F,
    ) -> Result<T> {
        // A dead owner's lease has to run out.
        let (patience, retry) = match self.database.is_shared() {
            true => (PATIENCE + LEASE, 10 * RETRY),
            false => (PATIENCE, RETRY),
        };
        let holder = || match self.database.is_shared() {
            true => Some("the process that has its lease, on any machine".into()),
            false => donegate_host::waiting::holder(&self.lock_path(id)),
        };
        let (began, mut wait) = (Instant::now(), Wait::begin());
        loop {
            if let Some(taken) = take().await? {
                return Ok(taken);
            }
            wait.tell(format!("run {id}"), holder);
            if began.elapsed() > patience {
                return Err(StoreError::Owned(id.into()));
            }
            tokio::time::sleep(retry).await;
        }
    }

    /// SQL for the lease of a new row, and for whether a row's lease holds.
    pub(super) fn lease_sql(&self) -> (String, String) {
        match self.database.is_shared() {
            true => (format!("{NOW} + {}", LEASE.as_millis()), format!("lease > {NOW}")),
            false => ("NULL".into(), "1 = 0".into()),
        }
    }

    pub(super) fn is_locked(&self, id: &str) -> bool {
        !self.database.is_shared() && lock::is_held(&self.lock_path(id))
    }

    pub(super) fn lock_path(&self, id: &str) -> PathBuf {
        self.home.join("locks").join(id)
    }

    /// False if another process has taken the run over.
    async fn renew(&self, id: &str, epoch: i64) -> sqlx::Result<bool> {
        let owned = "id = $1 AND epoch = $2 AND lease IS NOT NULL";
        let renew = AssertSqlSafe(format!("UPDATE runs SET lease = {NOW} + $3 WHERE {owned}"));
        let renew = sqlx::query(renew).bind(id).bind(epoch).bind(LEASE.as_millis() as i64);
        Ok(self.database.in_time(renew.execute(self.pool())).await?.rows_affected() == 1)
    }
}

impl Owner {
    /// Starts renewing the lease. The run's row must exist.
    pub(super) fn keep(&mut self, store: &Store, run: &str) {
        if !store.database.is_shared() {
            return;
        }
        let is_lost = Arc::new(AtomicBool::new(false));
        let (renewer, id, epoch, lost) =
            (store.clone(), run.to_owned(), self.epoch, is_lost.clone());
        let renewing = tokio::spawn(async move {
            // An error does not prove that the lease is lost. The next commit will tell.
            while !lost.load(Ordering::Relaxed) {
                tokio::time::sleep(RENEWAL).await;
                lost.store(matches!(renewer.renew(&id, epoch).await, Ok(false)), Ordering::Relaxed);
            }
        });
        let renewing = renewing.abort_handle();
        self.lease = Some(Lease { store: store.clone(), run: run.into(), renewing, is_lost });
    }

    pub(super) fn is_replaced(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.is_lost.load(Ordering::Relaxed))
    }

    pub(super) async fn release(mut self) {
        if let Some(lease) = self.lease.take() {
            lease.end(self.epoch).await;
        }
    }
}

impl Lease {
    async fn end(self, epoch: i64) {
        self.renewing.abort();
        let end = sqlx::query("UPDATE runs SET lease = NULL WHERE id = $1 AND epoch = $2");
        // If this fails, the lease expires by itself.
        let _ = self.store.run(end.bind(&self.run).bind(epoch).execute(self.store.pool())).await;
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let Some(lease) = self.lease.take() else { return };
        lease.renewing.abort();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(lease.end(self.epoch));
        }
    }
}
