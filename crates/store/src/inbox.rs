//! Steering from other processes. It waits here until the run's owner puts it in the log.

use std::time::SystemTime;

use donegate_core::run::{Input, Record, Steering};

use super::log::Occasion;
use super::{Log, Result, Store, StoreError};

impl Store {
    /// Gives the name of the letter.
    pub async fn post(&self, id: &str, steering: &Steering) -> Result<String> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let letter = format!("{time:024}-{:08x}", fastrand::u32(..));
        let insert = sqlx::query("INSERT INTO inbox VALUES ($1, $2, $3)").bind(id).bind(&letter);
        let insert = insert.bind(serde_json::to_string(steering)?);
        self.ask(insert.execute(self.pool())).await?;
        Ok(letter)
    }

    /// The unread letters, the oldest first.
    pub async fn letters(&self, id: &str) -> Result<Vec<(String, String)>> {
        let query = sqlx::query_as("SELECT letter, body FROM inbox WHERE run = $1 ORDER BY letter");
        self.ask(query.bind(id).fetch_all(self.pool())).await
    }
}

impl Log {
    /// Each letter leaves the inbox in the transaction that logs it.
    pub async fn read_inbox(&mut self) -> Result<Vec<Record>> {
        if self.owner.is_replaced() {
            return Err(StoreError::Fenced(self.state().id.clone()));
        }
        let mut records = Vec::new();
        for (letter, body) in self.store.letters(&self.state().id).await? {
            let steering = Input::Steer(serde_json::from_str(&body)?);
            records.extend(self.commit_for(vec![steering], Occasion::Letter(&letter)).await?);
        }
        Ok(records)
    }
}
