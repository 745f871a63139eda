//! What is kept of an eval: its plan, and each run's outcome as soon as it ends.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use donegate_core::digest::Digest;
use donegate_host::waiting::holder;
use donegate_store::Store;
use futures::TryStreamExt;

use super::Outcome;
use super::plan::Header;
use crate::ledger::{decode_all, now};
use crate::{Control, ControlError, Result};

impl Control {
    /// The id of the newest eval of this plan that is not complete, or else of a new one, with the
    /// lock that makes it this process's.
    pub(super) async fn enter_eval(&self, header: &Header, fresh: bool) -> Result<(String, File)> {
        let body = serde_json::to_string(header)?;
        let plan = Digest::of(&body).to_string();
        let open = sqlx::query_scalar("SELECT id FROM evals WHERE open_plan = $1").bind(&plan);
        let open: Option<String> = open.fetch_optional(self.ledger.pool()).await?;
        let id = open.filter(|_| !fresh).unwrap_or_else(Store::new_id);
        let path = self.runs.home.join(format!("locks/.eval-{id}"));
        let lock = File::create(&path).map_err(ControlError::file(&path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => ControlError::file(&path)(error),
            TryLockError::WouldBlock => ControlError::WrongCall(format!(
                "another process is running this eval, {id}: {}. Wait for it, or pass --fresh",
                holder(&path).unwrap_or_else(|| "this one".into())
            )),
        })?;
        let give_up = "UPDATE evals SET open_plan = NULL WHERE open_plan = $1 AND id <> $2";
        sqlx::query(give_up).bind(&plan).bind(&id).execute(self.ledger.pool()).await?;
        let insert =
            sqlx::query("INSERT INTO evals VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
        insert.bind(&id).bind(now()).bind(body).bind(plan).execute(self.ledger.pool()).await?;
        Ok((id, lock))
    }

    pub(super) async fn close_eval(&self, id: &str) -> Result<()> {
        let close = sqlx::query("UPDATE evals SET open_plan = NULL WHERE id = $1").bind(id);
        Ok(close.execute(self.ledger.pool()).await.map(drop)?)
    }

    pub(super) async fn header_of(&self, id: &str) -> Result<Header> {
        let body = sqlx::query_scalar::<_, String>("SELECT body FROM evals WHERE id = $1").bind(id);
        let body = body.fetch_optional(self.ledger.pool()).await?;
        let body = body.ok_or_else(|| ControlError::WrongCall(format!("there is no eval {id}")))?;
        Ok(serde_json::from_str(&body)?)
    }

    /// A cell has more than one run if some were cancelled.
    pub(super) async fn outcomes_in(&self, eval: &str, cell: usize) -> Result<Vec<Outcome>> {
        let query = sqlx::query_scalar("SELECT outcome FROM trials WHERE eval = $1 AND cell = $2");
        let query = query.bind(eval).bind(cell as i64);
        decode_all(&query.fetch_all(self.ledger.pool()).await?)
    }

    pub(super) async fn each_outcome(
        &self,
        eval: &str,
        mut visit: impl FnMut(usize, Outcome),
    ) -> Result<()> {
        let query = "SELECT cell, outcome FROM trials WHERE eval = $1 ORDER BY cell";
        let mut rows =
            sqlx::query_as::<_, (i64, String)>(query).bind(eval).fetch(self.ledger.pool());
        while let Some((cell, outcome)) = rows.try_next().await? {
            visit(cell as usize, serde_json::from_str(&outcome)?);
        }
        Ok(())
    }

    pub(super) async fn keep_outcome(&self, eval: &str, cell: usize, it: &Outcome) -> Result<()> {
        let keep = "INSERT INTO trials VALUES ($1, $2, $3, $4)
                    ON CONFLICT (eval, cell, run) DO UPDATE SET outcome = $4";
        let keep = sqlx::query(keep).bind(eval).bind(cell as i64).bind(&it.run_id);
        let keep = keep.bind(serde_json::to_string(it)?);
        Ok(keep.execute(self.ledger.pool()).await.map(drop)?)
    }

    pub(crate) fn page_path(&self, eval: &str) -> PathBuf {
        self.runs.home.join(format!("evals/{eval}.html"))
    }
}
