//! Deletes runs, and reads the other runs' logs for gc.

use std::collections::HashMap;

use super::owner::Owner;
use super::{Result, Store, StoreError};

/// A run that no other process can take, whether or not its log can be read.
pub struct LockedRun {
    id: String,
    _owner: Owner,
}

#[derive(Default)]
pub struct Cursor(HashMap<String, u64>);

impl Store {
    pub async fn lock_run(&self, id: &str) -> Result<LockedRun> {
        // On SQLite the file lock is enough, and unlike a new epoch it works on a full disk.
        let owner = self.wait_for_owner(id, || async move {
            if self.database.is_shared() {
                return self.next_owner(id).await;
            }
            match self.first_owner(id) {
                Err(StoreError::Owned(_)) => Ok(None),
                owner => owner.map(Some),
            }
        });
        Ok(LockedRun { id: id.into(), _owner: owner.await? })
    }

    /// Visits the raw events past the cursor. Returns the runs that the cursor had not seen.
    pub async fn read_on(
        &self,
        cursor: &mut Cursor,
        except: &[String],
        mut visit: impl FnMut(&str),
    ) -> Result<Vec<String>> {
        let all = sqlx::query_as::<_, (String, i64)>("SELECT id, seq FROM runs");
        let mut new = Vec::new();
        for (id, length) in self.run(all.fetch_all(self.pool())).await? {
            if except.contains(&id) {
                continue;
            }
            let seen = cursor.0.insert(id.clone(), length.unsigned_abs());
            if seen != Some(length.unsigned_abs()) {
                let lines = self.lines_after(&id, seen.unwrap_or(0), usize::MAX).await?;
                lines.iter().for_each(|line| visit(line));
            }
            new.extend(seen.is_none().then_some(id));
        }
        Ok(new)
    }

    pub async fn delete(&self, runs: Vec<LockedRun>) -> Result<()> {
        let delete = async {
            let mut tx = self.database.begin_write().await?;
            for LockedRun { id, .. } in &runs {
                for rows in [
                    "DELETE FROM events WHERE run = $1",
                    "DELETE FROM inbox WHERE run = $1",
                    "DELETE FROM runs WHERE id = $1",
                ] {
                    sqlx::query(rows).bind(id).execute(&mut *tx).await?;
                }
            }
            if !self.database.is_shared() {
                sqlx::query(ERASURE_DUE).execute(&mut *tx).await?;
            }
            tx.commit().await
        };
        self.run(delete).await?;
        // A leftover lock file reveals no content, so a failure is harmless.
        runs.iter().for_each(|run| drop(std::fs::remove_file(self.lock_path(&run.id))));
        self.finish_erasing().await
    }

    /// Erases what is left of deleted runs, unless that is done.
    pub async fn finish_erasing(&self) -> Result<()> {
        if self.database.is_shared() {
            return Ok(());
        }
        let due = sqlx::query_scalar::<_, i64>("PRAGMA user_version").fetch_one(self.pool());
        if self.run(due).await? != 0 {
            self.database.erase_deleted().await.map_err(|it| StoreError::Unerased(it.into()))?;
            self.run(sqlx::query(ERASURE_DONE).execute(self.pool())).await?;
        }
        Ok(())
    }
}

/// The flag is in the file's header, so that `gc` can finish after a crash or a full disk.
const ERASURE_DUE: &str = "PRAGMA user_version = 1";
const ERASURE_DONE: &str = "PRAGMA user_version = 0";
