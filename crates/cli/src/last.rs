//! Which run `last` means.
//!
//! Inside a repository it is that repository's newest run, and never another's. Outside any it is
//! the newest of all, which a command may act on only if no other repository could be meant.

use std::path::{Path, PathBuf};

use donegate_runtime::runs::Runs;
use donegate_runtime::settings::{Project, Sources};

use crate::exit::Failure;
use crate::invocation::Invocation;
use crate::remote::Server;

/// How many of the newest runs must be of one repository.
const RECENT: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Read,
    Act,
    /// As `Act`, and `-C` may be a copy that has had no run of its own.
    Apply,
}

pub(crate) enum Source<'a> {
    Store(&'a Runs),
    Server(&'a Server),
}

pub(crate) fn is_meant(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case("last")
}

impl Source<'_> {
    /// The id. `named` is the folder or address given with `-C`.
    pub(crate) async fn last(
        &self,
        named: Option<&Path>,
        purpose: Purpose,
        invocation: &Invocation,
    ) -> Result<String, Failure> {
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
    async fn recent(&self) -> Result<Vec<(String, PathBuf)>, Failure> {
        Ok(match self {
            Self::Store(runs) => runs.store.origins().await?.into_iter().take(RECENT).collect(),
            Self::Server(server) => {
                let runs = server.newest(RECENT, |_| true).await?;
                runs.into_iter().map(|run| (run.run_id, run.repo)).collect()
            }
        })
    }

    /// The runs of an eval are measurements, and nobody's work on the repository.
    async fn newest_of(&self, project: &Project) -> Result<Option<String>, Failure> {
        match self {
            Self::Store(runs) => {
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
            Self::Server(server) => {
                let own = server.newest(1, |run| run.eval.is_none() && project.holds(&run.repo));
                Ok(own.await?.pop().map(|run| run.run_id))
            }
        }
    }
}
