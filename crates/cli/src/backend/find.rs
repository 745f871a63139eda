//! Resolves the run that a command names.
//!
//! Inside a repository, `last` is that repository's newest run and never another's. Outside any
//! repository it is the newest run of all, which a command may change only if all recent runs
//! belong to one repository.

use std::path::{Path, PathBuf};

use donegate_core::run::RunResult;
use donegate_runtime::runs::Runs;
use donegate_runtime::settings::{Project, Sources};

use super::Target::{Local, Remote};
use super::{Backend, Target};
use crate::arguments::RunArg;
use crate::client::Server;
use crate::exit::{Failure, Result};
use crate::invocation::Invocation;

/// How many of the newest runs must share a repository for `last` to be safe outside one.
const RECENT: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Read,
    Act,
    /// Like `Act`, but `-C` may name a clone that has no runs of its own.
    Apply,
}

impl Backend {
    /// The run's whole id. A server resolves prefixes itself, so for a server it may be a prefix.
    pub(super) async fn find(&self, run: &RunArg, purpose: Purpose) -> Result<String> {
        self.runs().await?.find(run, purpose, &self.invocation).await
    }

    /// The run's whole id.
    pub(crate) async fn id(&self, run: &RunArg, purpose: Purpose) -> Result<String> {
        let found = self.find(run, purpose).await?;
        match self.runs().await? {
            Local(_) => Ok(found),
            Remote(server) => Ok(server.result(&found).await?.run_id),
        }
    }
}

/// The run's whole id, for a command that works only on this machine.
pub(crate) async fn find_local(
    runs: &Runs,
    run: &RunArg,
    purpose: Purpose,
    invocation: &Invocation,
) -> Result<String> {
    Local(runs).find(run, purpose, invocation).await
}

impl Target<'_, &Runs> {
    async fn find(
        &self,
        arg: &RunArg,
        purpose: Purpose,
        invocation: &Invocation,
    ) -> Result<String> {
        match self {
            _ if arg.run.trim().eq_ignore_ascii_case("last") => {
                let newest = self.last(arg.repo.as_deref(), purpose, invocation).await?;
                match self {
                    Local(runs) => Ok(runs.best_beside(newest).await),
                    Remote(_) => Ok(newest),
                }
            }
            Local(runs) => Ok(runs.store.find(&arg.run).await?),
            Remote(_) => Ok(arg.run.clone()),
        }
    }

    /// `named` is the folder or address given with `-C`.
    async fn last(
        &self,
        named: Option<&Path>,
        purpose: Purpose,
        invocation: &Invocation,
    ) -> Result<String> {
        let recent = self.recent().await?;
        let Some((newest, its_repo)) = recent.first() else {
            return Err(Failure::wrong_call("there is no run yet. Start one with `donegate run`"));
        };
        let or_here = (named.is_some() && purpose == Purpose::Apply).then_some(None);
        let mut places = [named].into_iter().chain(or_here).peekable();
        while let Some(place) = places.next() {
            let sources = Sources { repo: place.map(Into::into), ..invocation.sources() };
            let project = Project::of(&sources)?;
            if let Some(id) = self.newest_of(&project).await? {
                return Ok(id);
            } else if places.peek().is_none() && (project.is_marked || place.is_some()) {
                return Err(Failure::wrong_call(format!(
                    "{} has no run of its own. The newest, {newest}, is of another project, {}. \
                     Name a run by its id from `donegate list`",
                    project.top.display(),
                    its_repo.display()
                )));
            }
        }
        if purpose != Purpose::Read && recent.iter().any(|(_, repo)| repo != its_repo) {
            return Err(Failure::wrong_call(format!(
                "you are in no repository, and several have runs, so `last` could mean the wrong \
                 one. The newest, {newest}, is of {}. Name it by that id, or its repository with -C",
                its_repo.display()
            )));
        }
        Ok(newest.clone())
    }

    /// Ids and repositories, newest first.
    async fn recent(&self) -> Result<Vec<(String, PathBuf)>> {
        Ok(match self {
            Local(runs) => runs.store.origins().await?.into_iter().take(RECENT).collect(),
            Remote(server) => {
                let runs = newest(server, RECENT, |_| true).await?;
                runs.into_iter().map(|run| (run.run_id, run.repo)).collect()
            }
        })
    }

    /// Skips the runs of evals, which are measurements and not the user's work on the repository.
    async fn newest_of(&self, project: &Project) -> Result<Option<String>> {
        match self {
            Local(runs) => {
                for (id, repo) in runs.store.origins().await? {
                    // A damaged run still counts, and the command then says what is wrong with it.
                    if project.holds(&repo)
                        && !runs.store.first_settings(&id).await.is_ok_and(|it| it.eval.is_some())
                    {
                        return Ok(Some(id));
                    }
                }
                Ok(None)
            }
            Remote(server) => {
                let own = newest(server, 1, |run| run.eval.is_none() && project.holds(&run.repo));
                Ok(own.await?.pop().map(|run| run.run_id))
            }
        }
    }
}

/// Up to `limit` matching runs: the caller's own or, if there are none, anyone's.
async fn newest(
    server: &Server,
    limit: usize,
    matches: impl Fn(&RunResult) -> bool,
) -> Result<Vec<RunResult>> {
    let caller: serde_json::Value = server.get(&["whoami"]).await?;
    let own = caller["name"].as_str().map(|name| ("submitter", name));
    match server.first(&["runs"], own, limit, &matches).await? {
        own if own.is_empty() => server.first(&["runs"], None, limit, &matches).await,
        own => Ok(own),
    }
}
