//! The arguments that many commands share: a repository, its settings, a run.

use std::path::PathBuf;

use donegate_core::run::RunResult;
use donegate_runtime::runs::Runs;
use donegate_runtime::settings::{ErrorKind, Flag, SettingsError, Sources};

use crate::exit::Failure;
use crate::invocation::Invocation;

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
    /// A run's id, the start of one, or `last`
    pub(crate) run: String,
}

impl RunArg {
    pub(crate) async fn find(&self, invocation: &Invocation) -> Result<(Runs, String), Failure> {
        let runs = invocation.runs().await?;
        let id = runs.store.find(&self.run).await?;
        Ok((runs, id))
    }

    /// From the server, if there is one.
    pub(crate) async fn result(&self, invocation: &Invocation) -> Result<RunResult, Failure> {
        if let Some(server) = &invocation.server {
            return server.result(&self.run).await;
        }
        let (runs, id) = self.find(invocation).await?;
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
