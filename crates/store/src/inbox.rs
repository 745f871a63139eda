//! Steering from other processes, which waits here until the run's owner logs it.

use std::time::SystemTime;

use donegate_core::run::{Input, Record, Steering};

use super::log::CommitKind;
use super::{Log, Result, Store, StoreError};

impl Store {
    pub async fn post(&self, id: &str, steering: &Steering) -> Result<String> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let message = format!("{time:024}-{:08x}", fastrand::u32(..));
        let insert = sqlx::query("INSERT INTO inbox VALUES ($1, $2, $3)").bind(id).bind(&message);
        let insert = insert.bind(serde_json::to_string(steering)?);
        self.run(insert.execute(self.pool())).await?;
        Ok(message)
    }

    /// The id and the body of each unread message, oldest first.
    pub async fn unread(&self, id: &str) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as("SELECT letter, body FROM inbox WHERE run = $1 ORDER BY letter");
        self.run(query.bind(id).fetch_all(self.pool())).await
    }
}

impl Log {
    /// Each message leaves the inbox in the transaction that logs it.
    pub async fn read_inbox(&mut self) -> Result<Vec<Record>> {
        if self.owner.is_replaced() {
            return Err(StoreError::Fenced(self.state().id.clone()));
        }
        let mut records = Vec::new();
        for (message, body) in self.store.unread(&self.state().id).await? {
            let steering = Input::Steer(serde_json::from_str(&body)?);
            records.extend(self.commit_for(vec![steering], CommitKind::Steering(&message)).await?);
        }
        Ok(records)
    }
}
