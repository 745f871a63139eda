//! Showing a run that another process drives, without changing it.

use std::time::Duration;

use donegate_core::run::{Record, RunResult, State, Status};
use donegate_runtime::driver::{Options, Update, Watcher, read_output};
use donegate_runtime::runs::Runs;
use donegate_service::cases::Page;
use reqwest::Method;
use tokio::time::sleep;

use super::Backend;
use super::Target::{Local, Remote};
use crate::client::Server;
use crate::exit::{Failure, Result};
use crate::progress::{self, Role};

const POLL: Duration = Duration::from_millis(100);
const SERVER_POLL: Duration = Duration::from_millis(500);

impl Backend {
    /// Shows the run from its start until it stops or waits. `None` if the user left before that.
    pub(crate) async fn watch(&self, id: &str) -> Result<Option<RunResult>> {
        let target = self.runs().await?;
        let watch = |options: Options| async move {
            let show =
                options.watcher.ok_or_else(|| Failure::could_not_run("nothing can show it"))?;
            let followed = async {
                match target {
                    Local(runs) => watch_store(runs, id, &show).await,
                    Remote(server) => watch_server(server, id, &show).await,
                }
            };
            options.cancel.run_until_cancelled(followed).await.transpose()
        };
        progress::track_as(Role::Watch, &self.invocation, watch).await
    }
}

async fn watch_store(runs: &Runs, id: &str, show: &Watcher) -> Result<RunResult> {
    let (mut state, mut cursor) = (State::new(id.into()), None::<String>);
    loop {
        // Before the events, so that none is missed of a run that ends in between.
        let result = runs.store.result(id).await?;
        // The output goes below the attempt's heading, and above its verdict.
        if state.seq > 0
            && let Some((lines, next)) = read_output(&runs.home, id, cursor.as_deref())
        {
            lines.iter().for_each(|line| show(Update::Printed(line)));
            cursor = Some(next);
        }
        let lines = runs.store.lines_after(id, state.seq, usize::MAX).await?;
        let records = lines.iter().map(|line| serde_json::from_str::<Record>(line));
        let records = records.collect::<Result<Vec<_>, _>>().map_err(|error| {
            Failure::could_not_run(format!(
                "cannot read an event of run {id}: {error}. See `donegate trace {id}`"
            ))
        })?;
        for commit in records.chunk_by(|a, b| a.at == b.at) {
            commit.iter().for_each(|record| state.apply(record));
            show(Update::Logged(commit, &state));
        }
        if result.status != Status::Running {
            return Ok(result);
        }
        sleep(POLL).await;
    }
}

async fn watch_server(server: &Server, id: &str, show: &Watcher) -> Result<RunResult> {
    // Its own token, which never fires: a follower that is cancelled cancels the run.
    let options = Options { watcher: Some(show.clone()), ..Options::default() };
    tokio::select! {
        result = server.follow(id, &[], &options) => result,
        // The events go on without the output, as on a server of an older version.
        Ok(()) = show_output(server, id, show) => server.result(id).await,
    }
}

/// Returns only with an error.
async fn show_output(server: &Server, id: &str, show: &Watcher) -> Result<()> {
    let mut cursor = String::new();
    loop {
        sleep(SERVER_POLL).await;
        let call = server.call(Method::GET, &["runs", id, "output"])?;
        let page: Page<String> =
            call.query(&[("cursor", cursor.as_str())]).idempotent().json().await?;
        page.items.iter().for_each(|line| show(Update::Printed(line)));
        cursor = page.next.unwrap_or(cursor);
    }
}
