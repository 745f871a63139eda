//! Deleting runs that evals and canaries have counted.

use donegate_workspace::Freed;

use crate::error::remove_if_present;
use crate::eval::Outcome;
use crate::{Control, Result};

impl Control {
    /// Deletes runs as [`donegate_runtime::runs::Runs::empty`] does, but spares every release's
    /// skills. A stored outcome keeps its figures, which decisions rest on, and loses its message.
    pub async fn forget(&self, ids: &[String], unknown_too: bool) -> Result<Freed> {
        let releases = async || {
            let all = sqlx::query_scalar::<_, String>("SELECT body FROM releases");
            Ok(all.fetch_all(self.ledger.pool()).await.map_err(self.ledger.failed())?)
        };
        let emptied = self.runs.empty(ids, unknown_too, releases).await?;
        let mut changed = false;
        for id in ids {
            changed |= self.erase_messages_of(id).await?;
        }
        if changed {
            self.ledger.erase_deleted().await?;
        }
        Ok(emptied.delete().await?)
    }

    async fn erase_messages_of(&self, run: &str) -> Result<bool> {
        let pool = self.ledger.pool();
        let evals = sqlx::query_scalar::<_, String>("SELECT eval FROM trials WHERE run = $1");
        for page in evals.bind(run).fetch_all(pool).await?.iter().map(|it| self.page_path(it)) {
            remove_if_present(&page)?;
        }
        let mut changed = false;
        for (read, write) in [
            (
                "SELECT outcome FROM trials WHERE run = $1",
                "UPDATE trials SET outcome = $3 WHERE run = $1 AND outcome = $2",
            ),
            (
                "SELECT outcome FROM canary_runs WHERE run = $1 AND outcome IS NOT NULL",
                "UPDATE canary_runs SET outcome = $3 WHERE run = $1 AND outcome = $2",
            ),
        ] {
            for old in sqlx::query_scalar::<_, String>(read).bind(run).fetch_all(pool).await? {
                let outcome = Outcome { message: String::new(), ..serde_json::from_str(&old)? };
                let new = serde_json::to_string(&outcome)?;
                sqlx::query(write).bind(run).bind(old).bind(new).execute(pool).await?;
                changed = true;
            }
        }
        Ok(changed)
    }
}
