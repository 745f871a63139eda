//! Deciding on a finished run.

use donegate_core::run::RunResult;
use donegate_runtime::settings::{Flag, Sources};
use donegate_service::cases::Accept;
use reqwest::Method;
use serde_json::json;

use super::Target::{Local, Remote};
use super::{Backend, Purpose};
use crate::arguments::RunArg;
use crate::exit::Result;
use crate::progress;

impl Backend {
    pub(crate) async fn accept(&self, run: &RunArg, tree: Option<String>) -> Result<RunResult> {
        let id = self.find(run, Purpose::Act).await?;
        match self.runs().await? {
            Local(runs) => Ok(runs.accept(&id, self.invocation.user(), tree.as_deref()).await?),
            Remote(server) => server.post(&["runs", &id, "accept"], &json!(Accept { tree })).await,
        }
    }

    pub(crate) async fn recheck(&self, run: &RunArg, flags: Vec<Flag>) -> Result<RunResult> {
        let (id, invocation) = (self.find(run, Purpose::Act).await?, &self.invocation);
        let server = match self.runs().await? {
            Local(runs) => {
                let drive = |options| runs.recheck(&id, invocation.user(), &flags, options);
                return progress::track(invocation, drive).await;
            }
            Remote(server) => server,
        };
        let changes = Sources { flags, ..invocation.sources() }.as_request()?;
        let call = server.call(Method::POST, &["runs", &id, "recheck"])?.body(&changes)?;
        let followed = progress::track(invocation, async |options| {
            let new: RunResult = call.until(&options.cancel).json().await?;
            server.follow(&new.run_id, &[], &options).await
        });
        followed.await
    }
}
