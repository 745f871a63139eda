//! Reading a server's runs. A `run` is an id, the start of one, or `last`.

use donegate_core::run::{Record, RunResult, Status};
use reqwest::Method;

use super::Server;
use crate::exit::Failure;

impl Server {
    /// Newest first.
    pub(crate) async fn results(&self, status: Option<Status>) -> Result<Vec<RunResult>, Failure> {
        let status = status.map(|status| status.to_string());
        self.all(&["runs"], status.as_deref().map(|status| ("status", status))).await
    }

    pub(crate) async fn result(&self, run: &str) -> Result<RunResult, Failure> {
        self.get(&["runs", run]).await
    }

    /// By the whole id, since `last` may be another run by the second page.
    pub(crate) async fn records(&self, id: &str) -> Result<Vec<Record>, Failure> {
        self.all(&["runs", id, "events"], None).await
    }

    pub(crate) async fn patch(&self, id: &str) -> Result<Vec<u8>, Failure> {
        Ok(self.call(Method::GET, &["runs", id, "diff"])?.bytes().await?.1)
    }
}
