//! Where runs came from and how they began, without folding their logs.

use std::path::PathBuf;
use std::time::SystemTime;

use donegate_core::run::{Event, Record};
use donegate_core::settings::Settings;

use super::{Result, Store, StoreError, millis};

impl Store {
    /// Each run's id and repository, newest first.
    pub async fn origins(&self) -> Result<Vec<(String, PathBuf)>> {
        let all = "SELECT id, repo FROM runs ORDER BY created DESC, id DESC";
        let all =
            self.ask(sqlx::query_as::<_, (String, String)>(all).fetch_all(self.pool())).await?;
        Ok(all.into_iter().map(|(id, repo)| (id, repo.into())).collect())
    }

    /// The settings that a run began with.
    pub async fn first_settings(&self, id: &str) -> Result<Settings> {
        let first = self.lines_after(id, 0, 1).await?.pop().unwrap_or_default();
        let cause = match serde_json::from_str(&first) {
            Ok(Record { event: Event::RunStart { settings, .. }, .. }) => return Ok(*settings),
            Ok(_) => "it is missing".into(),
            Err(error) => error.to_string(),
        };
        Err(StoreError::Damaged { run: id.into(), seq: 1, cause })
    }

    /// The submitted runs that have a driver, or will need one by then.
    pub async fn busy_by(&self, time: SystemTime) -> Result<Vec<String>> {
        let busy = "SELECT id FROM runs WHERE due <= $1 AND submitter IS NOT NULL ORDER BY due";
        self.ask(sqlx::query_scalar(busy).bind(millis(time)).fetch_all(self.pool())).await
    }
}
