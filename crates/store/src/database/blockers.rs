//! Tells the user which process keeps a query waiting. A background task polls for that.

use std::path::Path;
use std::time::Duration;

use donegate_host::waiting::{self, NOTICE_DELAY};
use tokio::task::AbortHandle;

use super::Pool;

/// Behind a pooler a client has no session of its own, so this covers all of the user's sessions.
#[cfg(feature = "fleet")]
const BLOCKING: &str = "
    SELECT concat_ws(' ', 'the session', pid, 'of ' || usename, 'from ' || host(client_addr))
    FROM pg_stat_activity WHERE pid IN (
        SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND datname = current_database() AND usename = session_user
    ) ORDER BY xact_start, pid LIMIT 1";

pub(super) struct Blockers(AbortHandle);

impl Blockers {
    pub(super) fn watch(pool: Pool, place: String) -> Self {
        let watch = async move {
            let (mut last, mut told) = (None, None);
            loop {
                tokio::time::sleep(NOTICE_DELAY / 2).await;
                let holder = blocker(&pool, &place).await;
                // A lock seen only once may be an ordinary commit.
                if holder == last && holder != told {
                    holder.iter().for_each(|it| waiting::tell(format!("the database {place}"), it));
                    told.clone_from(&holder);
                }
                last = holder;
            }
        };
        Self(tokio::spawn(watch).abort_handle())
    }
}

impl Drop for Blockers {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn blocker(pool: &Pool, place: &str) -> Option<String> {
    match pool {
        // A writer locks the index of the write-ahead log, and an exclusive user the file.
        Pool::Sqlite(it) => {
            let writer = |suffix: &str| waiting::writer(Path::new(&format!("{place}{suffix}")));
            if stays_busy(it).await { writer("-shm").or_else(|| writer("")) } else { None }
        }
        #[cfg(feature = "fleet")]
        Pool::Postgres(it) if is_busy(it) => {
            sqlx::query_scalar::<_, String>(BLOCKING).fetch_optional(pool).await.ok().flatten()
        }
        #[cfg(feature = "fleet")]
        Pool::Postgres(_) => None,
    }
}

/// Finding a file's holder reads every process's descriptors, which is too much for each commit
/// that happens to be under way.
async fn stays_busy(pool: &sqlx::AnyPool) -> bool {
    for _ in 0..10 {
        if !is_busy(pool) {
            return false;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    true
}

fn is_busy<Engine: sqlx::Database>(pool: &sqlx::Pool<Engine>) -> bool {
    pool.size() as usize > pool.num_idle()
}
