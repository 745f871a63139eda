//! Reading runs and their files.

use std::path::Path;

use donegate_core::run::{Record, RunResult, Status};
use donegate_service::cases::Context;

use super::Target::{Local, Remote};
use super::{Backend, Purpose};
use crate::arguments::RunArg;
use crate::exit::{Failure, Result};
use crate::print;

impl Backend {
    /// Newest first.
    pub(crate) async fn list(&self, status: Option<Status>) -> Result<Vec<RunResult>> {
        match self.runs().await? {
            Local(runs) => Ok(runs.list(status, |it| print::error(&it.to_string())).await?),
            Remote(server) => {
                let status = status.map(|status| status.to_string());
                server.all(&["runs"], status.as_deref().map(|status| ("status", status))).await
            }
        }
    }

    pub(crate) async fn result(&self, run: &RunArg) -> Result<RunResult> {
        let id = self.find(run, Purpose::Read).await?;
        match self.runs().await? {
            Local(runs) => Ok(runs.store.result(&id).await?),
            Remote(server) => server.result(&id).await,
        }
    }

    pub(crate) async fn records(&self, id: &str) -> Result<Vec<Record>> {
        match self.runs().await? {
            Local(runs) => Ok(runs.store.records(id).await?),
            Remote(server) => server.records(id).await,
        }
    }

    /// A local log is not parsed, so that one which this build cannot read can still be printed.
    pub(crate) async fn event_lines(&self, id: &str) -> Result<Vec<String>> {
        if let Local(runs) = self.runs().await? {
            return Ok(runs.store.lines(id).await?);
        }
        let line = |record| serde_json::to_string(&record).map_err(Failure::could_not_run);
        self.records(id).await?.into_iter().map(line).collect()
    }

    pub(crate) async fn context(&self, run: &RunArg, step: u32) -> Result<Context> {
        let id = self.find(run, Purpose::Read).await?;
        let (manifest, request) = match self.runs().await? {
            Local(runs) => runs.context(&id, step).await?,
            Remote(server) => {
                return server.get(&["runs", &id, "context", &step.to_string()]).await;
            }
        };
        Ok(Context { manifest, request })
    }

    /// The run's patch, its id and the names of the changed files.
    pub(crate) async fn patch(&self, run: &RunArg) -> Result<(Vec<u8>, String, Vec<String>)> {
        let id = self.find(run, Purpose::Read).await?;
        match self.runs().await? {
            Local(runs) => {
                let (base, changes) = runs.files(&runs.store.state(&id).await?)?;
                let mut patch = Vec::new();
                base.diff(&changes, &mut patch)?;
                Ok((patch, id, changes.changed_files()))
            }
            Remote(server) => {
                let run = server.result(&id).await?;
                Ok((server.patch(&run.run_id).await?, run.run_id, run.changed_files))
            }
        }
    }

    pub(crate) async fn checkout(&self, id: &str, folder: &Path) -> Result<()> {
        let (base, changes) = match self.runs().await? {
            Local(runs) => runs.files(&runs.store.state(id).await?)?,
            Remote(server) => return server.checkout(id, folder).await,
        };
        Ok(base.checkout(&changes, folder)?)
    }

    /// Returns the names of the files that it wrote.
    pub(crate) async fn export(&self, id: &str, folder: &Path) -> Result<Vec<String>> {
        match self.runs().await? {
            Local(runs) => Ok(runs.export(id, folder).await?),
            Remote(server) => server.export(id, folder).await,
        }
    }
}
