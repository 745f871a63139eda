//! The arguments that many commands share: a repository, its settings, a run.

use std::path::PathBuf;

use donegate_core::run::RunResult;
use donegate_runtime::runs::Runs;
use donegate_runtime::settings::{ErrorKind, Flag, SettingsError, Sources};

use crate::exit::Failure;
use crate::invocation::Invocation;
use crate::last::{self, Purpose, Source};
use crate::remote::Server;

#[derive(clap::Args)]
pub(crate) struct RepoArgs {
    /// The repository to work on: a folder or a git address [default: the one around the working folder]
    #[arg(short = 'C', value_name = "DIR")]
    repo: Option<PathBuf>,
}

impl RepoArgs {
    pub(crate) fn sources(self, invocation: &Invocation) -> Sources {
        Sources { repo: self.repo, ..invocation.sources() }
    }
}

#[derive(clap::Args)]
pub(crate) struct SettingsArgs {
    #[command(flatten)]
    repo: RepoArgs,
    /// A TOML file with the goal and any other settings
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    #[command(flatten)]
    changes: ChangeArgs,
}

impl SettingsArgs {
    /// `own` are the command's other flags that stand for settings; see [`flag`].
    pub(crate) fn sources(
        self,
        invocation: &Invocation,
        own: impl IntoIterator<Item = Option<Flag>>,
    ) -> Result<Sources, Failure> {
        let flags = own.into_iter().flatten().chain(self.changes.flags()?).collect();
        Ok(Sources { task: self.task, flags, ..self.repo.sources(invocation) })
    }
}

#[derive(clap::Args)]
pub(crate) struct ChangeArgs {
    /// Change one setting, as in `--set budget.attempts=5`
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ChangeArgs {
    pub(crate) fn flags(&self) -> Result<Vec<Flag>, SettingsError> {
        self.set.iter().map(|assignment| Flag::parse(assignment)).collect()
    }
}

#[derive(clap::Args)]
pub(crate) struct RunArg {
    /// A run's id, the start of one, or `last` for this repository's newest
    pub(crate) run: String,
    /// The repository whose `last` run is meant [default: the one around the working folder]
    #[arg(short = 'C', value_name = "DIR")]
    pub(crate) repo: Option<PathBuf>,
}

impl RunArg {
    /// For a command that changes the run, or acts on it.
    pub(crate) async fn find(&self, invocation: &Invocation) -> Result<(Runs, String), Failure> {
        self.find_to(Purpose::Act, invocation).await
    }

    pub(crate) async fn find_to(
        &self,
        purpose: Purpose,
        invocation: &Invocation,
    ) -> Result<(Runs, String), Failure> {
        let runs = invocation.runs().await?;
        let id = match last::is_meant(&self.run) {
            true => Source::Store(&runs).last(self.repo.as_deref(), purpose, invocation).await?,
            false => runs.store.find(&self.run).await?,
        };
        Ok((runs, id))
    }

    /// What to call it on a server, which does not know where the user stands.
    pub(crate) async fn on(
        &self,
        server: &Server,
        purpose: Purpose,
        invocation: &Invocation,
    ) -> Result<String, Failure> {
        match last::is_meant(&self.run) {
            true => Source::Server(server).last(self.repo.as_deref(), purpose, invocation).await,
            false => Ok(self.run.clone()),
        }
    }

    /// For reading. From the server, if there is one.
    pub(crate) async fn result(&self, invocation: &Invocation) -> Result<RunResult, Failure> {
        if let Some(server) = &invocation.server {
            return server.result(&self.on(server, Purpose::Read, invocation).await?).await;
        }
        let (runs, id) = self.find_to(Purpose::Read, invocation).await?;
        Ok(runs.store.result(&id).await?)
    }
}

/// The flag `name` as a setting of the dotted `key`, if it was given.
pub(crate) fn flag(name: &str, key: &str, value: Option<String>) -> Option<Flag> {
    value.map(|value| Flag::new(name, key, value))
}

impl From<SettingsError> for Failure {
    fn from(error: SettingsError) -> Self {
        match error.kind {
            ErrorKind::Unwritable => Self::could_not_run(error),
            _ => Self::wrong_call(error),
        }
    }
}
