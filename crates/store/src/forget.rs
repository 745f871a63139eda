//! Deleting runs, and reading all that the others name.

use std::collections::HashMap;

use super::owner::Owner;
use super::{Result, Store, StoreError};

/// A run that no other process can take, whether or not its log can be read.
pub struct Seized {
    id: String,
    _owner: Owner,
}

/// How far each log has been read.
#[derive(Default)]
pub struct Cursor(HashMap<String, u64>);

impl Store {
    pub async fn seize(&self, id: &str) -> Result<Seized> {
        // On SQLite the lock is enough, and takes no room on the disk.
        let owner = self.patiently(id, || async move {
            if self.database.is_shared() {
                return self.next_owner(id).await;
            }
            match self.first_owner(id) {
                Err(StoreError::Owned(_)) => Ok(None),
                owner => owner.map(Some),
            }
        });
        Ok(Seized { id: id.into(), _owner: owner.await? })
    }

    /// Visits the events past the cursor, as they are stored. Gives the runs that are new to it.
    pub async fn read_on(
        &self,
        cursor: &mut Cursor,
        except: &[String],
        mut visit: impl FnMut(&str),
    ) -> Result<Vec<String>> {
        let all = sqlx::query_as::<_, (String, i64)>("SELECT id, seq FROM runs");
        let mut new = Vec::new();
        for (id, length) in self.ask(all.fetch_all(self.pool())).await? {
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

    pub async fn delete(&self, runs: Vec<Seized>) -> Result<()> {
        let delete = async {
            let mut change = self.database.begin_write().await?;
            for Seized { id, .. } in &runs {
                for rows in [
                    "DELETE FROM events WHERE run = $1",
                    "DELETE FROM inbox WHERE run = $1",
                    "DELETE FROM runs WHERE id = $1",
                ] {
                    sqlx::query(rows).bind(id).execute(&mut *change).await?;
                }
            }
            if !self.database.is_shared() {
                sqlx::query(ERASURE_DUE).execute(&mut *change).await?;
            }
            change.commit().await
        };
        self.ask(delete).await?;
        // A lock that is left names no content.
        runs.iter().for_each(|run| drop(std::fs::remove_file(self.lock_path(&run.id))));
        self.finish_erasing().await
    }

    /// Erases what is left of deleted runs, unless that is done.
    pub async fn finish_erasing(&self) -> Result<()> {
        if self.database.is_shared() {
            return Ok(());
        }
        let due = sqlx::query_scalar::<_, i64>("PRAGMA user_version").fetch_one(self.pool());
        if self.ask(due).await? != 0 {
            self.database.erase_deleted().await.map_err(|it| StoreError::Unerased(it.into()))?;
            self.ask(sqlx::query(ERASURE_DONE).execute(self.pool())).await?;
        }
        Ok(())
    }
}

/// The file's header has the flag, so that `gc` can finish what a crash or a full disk cut off.
const ERASURE_DUE: &str = "PRAGMA user_version = 1";
const ERASURE_DONE: &str = "PRAGMA user_version = 0";
