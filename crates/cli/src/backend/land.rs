//! Applying runs, and choosing among candidates.

use std::path::PathBuf;

use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use donegate_core::text::one_line;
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
        let (is_alone, mut ids) = (names.len() == 1, Vec::new());
        for run in names {
            let run = RunArg { run, repo: repo.clone() };
            // A server is asked about a single run as it is applied.
            let id = match is_alone {
                true => self.find(&run, Purpose::Apply).await?,
                false => self.id(&run, Purpose::Apply).await?,
            };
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
                let landed = self.apply_from(server, &run, request, options).await?;
                Ok((run.run_id, landed))
            }
        }
    }

    async fn apply_from(
        &self,
        server: &Server,
        run: &RunResult,
        request: &ApplyRequest,
        options: &Options,
    ) -> Result<Landed> {
        let refusal = NotLanded::for_status(&run.run_id, run.status);
        if let Some(refusal) = refusal.filter(|_| !request.unverified) {
            return Ok(refusal.into());
        }
        let invocation = &self.invocation;
        let sent = server.change(run, request.to.as_deref(), invocation).await?;
        let runs = self.runs.get_or_try_init(|| invocation.runs()).await?;
        let landed = runs.apply_sent(run, &sent, invocation.sources(), request, options).await?;
        if landed.refusal.is_none()
            && let Err(failure) = server.note_applied(run).await
        {
            let cause = one_line(&failure.message, 300);
            print::note(format_args!("The server will not list the run as applied: {cause}"));
        }
        Ok(landed)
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
