//! The arguments that many commands share: a repository, its settings, a run.

use std::path::PathBuf;

use donegate_runtime::settings::{Flag, SettingsError, Sources};

use crate::exit::Result;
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
    /// `own` holds the command's other flags that set a key; see [`flag`].
    pub(crate) fn sources(
        self,
        invocation: &Invocation,
        own: impl IntoIterator<Item = Option<Flag>>,
    ) -> Result<Sources> {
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

/// A run that a command only reads, so that `last` is a safe default.
#[derive(clap::Args)]
pub(crate) struct ReadArg {
    /// A run's id, the start of one, or `last` for this repository's newest
    #[arg(default_value = "last")]
    run: String,
    /// The repository whose `last` run is meant [default: the one around the working folder]
    #[arg(short = 'C', value_name = "DIR")]
    repo: Option<PathBuf>,
}

impl From<ReadArg> for RunArg {
    fn from(ReadArg { run, repo }: ReadArg) -> Self {
        Self { run, repo }
    }
}

/// Turns the value of the flag `name`, if it was given, into a setting of the dotted `key`.
pub(crate) fn flag(name: &str, key: &str, value: Option<String>) -> Option<Flag> {
    value.map(|value| Flag::new(name, key, value))
}
