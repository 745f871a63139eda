//! Deleting runs that evals and canaries have counted.

use std::io::ErrorKind;

use donegate_runtime::runs::RunError;
use donegate_workspace::Freed;

use crate::eval::Outcome;
use crate::{Control, ControlError, Result};

impl Control {
    /// Deletes runs as [`donegate_runtime::runs::Runs::empty`] says, and spares every release's
    /// skills. An outcome keeps its figures, on which decisions rest, and loses its words.
    pub async fn forget(&self, ids: &[String], unknown_too: bool) -> Result<Freed> {
        let releases = async || {
            let all = sqlx::query_scalar::<_, String>("SELECT body FROM releases");
            all.fetch_all(self.ledger.pool())
                .await
                .map_err(self.ledger.failed())
                .map_err(RunError::from)
        };
        let emptied = self.runs.empty(ids, unknown_too, releases).await?;
        let mut changed = false;
        for id in ids {
            changed |= self.drop_words_of(id).await?;
        }
        if changed {
            self.ledger.erase_deleted().await?;
        }
        Ok(emptied.delete().await?)
    }

    async fn drop_words_of(&self, run: &str) -> Result<bool> {
        let pool = self.ledger.pool();
        let evals = sqlx::query_scalar::<_, String>("SELECT eval FROM trials WHERE run = $1");
        for page in evals.bind(run).fetch_all(pool).await?.iter().map(|it| self.page_path(it)) {
            match std::fs::remove_file(&page) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.map_err(ControlError::file(&page))?,
            }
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
