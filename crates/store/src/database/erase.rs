//! Leaving nothing of deleted rows in a SQLite file.

use std::io;

use super::Database;
use crate::Result;

impl Database {
    /// Free pages and the write-ahead log keep what rows once held, so both are written anew.
    /// On PostgreSQL that is for the server's operator to do.
    pub async fn erase_deleted(&self) -> Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        let erase = async {
            sqlx::query("VACUUM").execute(self.pool()).await?;
            let is_busy = sqlx::query_scalar::<_, i64>("PRAGMA wal_checkpoint(TRUNCATE)");
            match is_busy.fetch_all(self.pool()).await?[..] {
                [0] => Ok(()),
                _ => Err(sqlx::Error::Io(io::Error::other("another process is still reading it"))),
            }
        };
        erase.await.map_err(self.failed())
    }
}
