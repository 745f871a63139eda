//! Reading a server's runs. A `run` is an id or the start of one.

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

    /// Up to `most` of the runs that are wanted: the caller's own or, if there are none, anyone's.
    pub(crate) async fn newest(
        &self,
        most: usize,
        is_wanted: impl Fn(&RunResult) -> bool,
    ) -> Result<Vec<RunResult>, Failure> {
        let caller: serde_json::Value = self.get(&["whoami"]).await?;
        let own = caller["name"].as_str().map(|name| ("submitter", name));
        match self.first(&["runs"], own, most, &is_wanted).await? {
            own if own.is_empty() => self.first(&["runs"], None, most, &is_wanted).await,
            own => Ok(own),
        }
    }

    pub(crate) async fn result(&self, run: &str) -> Result<RunResult, Failure> {
        self.get(&["runs", run]).await
    }

    /// By the whole id, whose start may be ambiguous by the second page.
    pub(crate) async fn records(&self, id: &str) -> Result<Vec<Record>, Failure> {
        self.all(&["runs", id, "events"], None).await
    }

    pub(crate) async fn patch(&self, id: &str) -> Result<Vec<u8>, Failure> {
        Ok(self.call(Method::GET, &["runs", id, "diff"])?.bytes().await?.1)
    }
}
