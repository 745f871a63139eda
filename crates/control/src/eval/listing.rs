//! Listing all evals, finished or not.

use std::path::PathBuf;

use super::plan::Header;
use crate::{Control, Result};

pub struct Listed {
    pub id: String,
    pub created_at: String,
    pub suite: PathBuf,
    pub release: Option<String>,
    pub against: Option<String>,
}

impl Control {
    /// Newest first.
    pub async fn evals(&self) -> Result<Vec<Listed>> {
        let all = sqlx::query_as("SELECT id, created, body FROM evals ORDER BY created DESC, id");
        let read = |(id, created_at, body): (String, String, String)| {
            let Header { suite, arms, .. } = serde_json::from_str(&body)?;
            let release = |arm: usize| arms.get(arm).and_then(|arm| arm.release.clone());
            Ok(Listed { id, created_at, suite, release: release(0), against: release(1) })
        };
        all.fetch_all(self.ledger.pool()).await?.into_iter().map(read).collect()
    }
}
