use std::path::PathBuf;

use donegate_core::settings::Settings;

use crate::runs::{RunError, Runs};
use crate::settings::{self, Flag, Sources};

/// What to do, where, and how to judge it.
///
/// Settings are layered as for the `donegate` command: the user's file, the repository's, the
/// task file, and then what is set here.
#[derive(Clone, Debug, Default)]
pub struct Task {
    file: Option<PathBuf>,
    repo: Option<PathBuf>,
    values: Vec<(String, serde_json::Value)>,
}

impl Task {
    /// A goal to reach in a folder.
    pub fn new(goal: impl Into<String>, repo: impl Into<PathBuf>) -> Self {
        Self { repo: Some(repo.into()), ..Self::default() }.set("goal", goal.into())
    }

    /// The task in a TOML file.
    pub fn from_file(file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into()), ..Self::default() }
    }

    /// Sets the test command, a line for the shell.
    #[must_use]
    pub fn verify(self, command: impl Into<String>) -> Self {
        self.set("verify.command", command.into())
    }

    /// Sets any setting by its dotted key, such as `budget.attempts`.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.values.push((key.into(), value.into()));
        self
    }

    pub(super) fn settings(&self, runs: &Runs) -> Result<Settings, RunError> {
        let flag =
            |(key, value): &(String, serde_json::Value)| Flag::new("Task::set", key, value.clone());
        Ok(settings::load(&Sources {
            env: runs.env.clone(),
            cwd: working_folder()?,
            home: runs.home.clone(),
            repo: self.repo.clone(),
            task: self.file.clone(),
            flags: self.values.iter().map(flag).collect(),
            ..Sources::default()
        })?)
    }
}

pub(super) fn working_folder() -> Result<PathBuf, RunError> {
    let folder = std::env::current_dir();
    folder.map_err(|error| RunError::WrongCall(format!("cannot use the working folder: {error}")))
}
