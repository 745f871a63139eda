//! Applying runs, and choosing among candidates.

use std::path::PathBuf;

use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use donegate_runtime::delivery::issue_flags;
use donegate_runtime::driver::Options;
use donegate_runtime::runs::{ApplyRequest, Landed, NotLanded, RunError, Runs};
use donegate_runtime::settings::{self, Sources};

use super::Target::{Local, Remote};
use super::{Backend, Purpose, not_on_a_server};
use crate::arguments::RunArg;
use crate::client::Server;
use crate::exit::Result;
use crate::print;

impl Backend {
    /// All are found before any is applied, so that a mistyped name changes nothing.
    pub(crate) async fn find_to_apply(
        &self,
        names: Vec<String>,
        repo: Option<PathBuf>,
    ) -> Result<Vec<String>> {
        if self.server.is_some() && names.len() > 1 {
            return Err(not_on_a_server("`donegate apply` of several runs"));
        }
        let mut ids = Vec::new();
        for run in names {
            let id = self.find(&RunArg { run, repo: repo.clone() }, Purpose::Apply).await?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// Also gives the run's whole id.
    pub(crate) async fn apply(
        &self,
        id: &str,
        request: &ApplyRequest,
        options: &Options,
    ) -> Result<(String, Landed)> {
        match self.runs().await? {
            Local(runs) => Ok((id.into(), runs.apply(id, request, options).await?)),
            Remote(server) => {
                let run = server.result(id).await?;
                let landed = self.apply_from(server, &run, request).await?;
                Ok((run.run_id, landed))
            }
        }
    }

    /// A server sends only the changed files, and its settings must not run anything here.
    async fn apply_from(
        &self,
        server: &Server,
        run: &RunResult,
        request: &ApplyRequest,
    ) -> Result<Landed> {
        let check =
            |status| NotLanded::for_status(&run.run_id, status).filter(|_| !request.unverified);
        if let Some(refusal) = check(run.status) {
            return Ok(refusal.into());
        }
        let (base, changes, status) =
            server.change(run, request.to.as_deref(), &self.invocation).await?;
        // The run may have been continued between the two requests.
        if let Some(refusal) = check(status) {
            return Ok(refusal.into());
        } else if !request.discard
            && let Some(refusal) = NotLanded::for_losses(run, &base, &changes)?
        {
            return Ok(refusal.into());
        }
        let applied = base.apply(&changes)?;
        print::note(
            "The verdict is about the server's copy, and your other files were not compared with \
             it. To judge yours: donegate check --server '' --base HEAD",
        );
        let names =
            |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| it.display().to_string()));
        let (changed, already) = (names(&applied.changed), names(&applied.already));
        Ok(Landed { source: base.source().into(), changed, already, ..Landed::default() })
    }

    /// The settings of each candidate, and the store to run them in. `issue` holds their goal.
    pub(crate) async fn prepare_candidates(
        &self,
        sources: &[Sources],
        issue: Option<&str>,
    ) -> Result<(Runs, Vec<Settings>)> {
        if self.server.is_some() {
            return Err(not_on_a_server("--candidates"));
        }
        let (env, mut tasks) = (&self.invocation.env, Vec::<Settings>::new());
        for sources in sources {
            let mut task = settings::load(sources)?;
            // An address may get a new commit between two of these.
            if let Some(first) = tasks.first() {
                task.revision.clone_from(&first.revision);
            }
            tasks.push(task);
        }
        if let (Some(url), Some(first)) = (issue, tasks.first()) {
            let flags = issue_flags(url, first, env).await.map_err(RunError::from)?;
            for task in &mut tasks {
                *task = settings::amend(task, &flags, env)?;
            }
        }
        Ok((self.invocation.runs().await?, tasks))
    }
}
