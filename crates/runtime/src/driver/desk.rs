//! The agent's sandbox, behind the path policy.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::{CommandLine, Settings};
use donegate_sandbox::{Command, FileError, Job, Sandbox};
use donegate_workspace::{OpenError, Workspace};

use crate::runs::{Result, RunError};

/// The largest file that the harness reads or edits whole.
pub(crate) const MOST_FILE_BYTES: u64 = 16 << 20;

pub(crate) struct Desk {
    pub(crate) workspace: Workspace,
    policy: PathPolicy,
    /// Models write for bash, so it is used where there is one.
    shell: &'static str,
    jobs: Mutex<Vec<(u32, Arc<Job>)>>,
}

/// Why an operation was not done. The first two are written for the agent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeskError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Broke(RunError),
}

impl<E: Into<RunError>> From<E> for DeskError {
    fn from(error: E) -> Self {
        Self::Broke(error.into())
    }
}

impl DeskError {
    pub(crate) fn at(path: &Path) -> impl Fn(FileError) -> Self {
        move |error| match error {
            FileError::Sandbox(error) => error.into(),
            error => Self::Failed(format!("{}: {error}.", path.display())),
        }
    }
}

impl Desk {
    pub(super) async fn new(workspace: Workspace, settings: &Settings) -> Result<Self> {
        let policy = PathPolicy::new(&settings.policy).map_err(OpenError::from)?;
        let has_bash = workspace.sandbox().read(Path::new("/bin/bash"), 0, 0).await.is_ok();
        let shell = if has_bash { "/bin/bash" } else { "/bin/sh" };
        Ok(Self { workspace, policy, shell, jobs: Mutex::default() })
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        self.workspace.sandbox()
    }

    pub(crate) fn command(&self, line: &CommandLine) -> Command {
        self.workspace.traced(Command::argv(match line {
            CommandLine::Shell(script) => vec![self.shell.into(), "-c".into(), script.clone()],
            CommandLine::Argv(words) => words.clone(),
        }))
    }

    /// Where a path really leads, from the top of the repository.
    pub(crate) async fn locate(&self, path: &Path) -> Result<PathBuf, DeskError> {
        let resolved = self.sandbox().resolve(path).await.map_err(DeskError::at(path))?;
        let Ok(inside) = resolved.strip_prefix(self.workspace.root()) else {
            return Err(DeskError::Refused(format!(
                "{} leads outside the repository. Use a path inside it.",
                path.display()
            )));
        };
        match self.policy.may_change(inside) {
            Err(hidden) if self.policy.is_hidden(inside) => {
                Err(DeskError::Refused(format!("{hidden}.")))
            }
            _ => Ok(inside.into()),
        }
    }

    pub(crate) async fn locate_to_change(&self, path: &Path) -> Result<PathBuf, DeskError> {
        let inside = self.locate(path).await?;
        self.policy
            .may_change(&inside)
            .map_err(|refusal| DeskError::Refused(format!("{refusal}.")))?;
        Ok(inside)
    }

    /// A whole file, at a path that has been located.
    pub(crate) async fn read(&self, path: &Path) -> Result<Vec<u8>, DeskError> {
        let read =
            self.sandbox().read(path, 0, MOST_FILE_BYTES).await.map_err(DeskError::at(path))?;
        if read.size > MOST_FILE_BYTES {
            return Err(DeskError::Failed(format!(
                "{} has {} bytes, and file tools take {MOST_FILE_BYTES}. Use a command.",
                path.display(),
                read.size
            )));
        }
        Ok(read.bytes)
    }

    pub(crate) async fn write(&self, path: &Path, content: &[u8]) -> Result<(), DeskError> {
        self.sandbox().write(path, content).await.map_err(DeskError::at(path))
    }

    pub(crate) fn keep_job(&self, number: u32, job: Arc<Job>) {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner).push((number, job));
    }

    pub(crate) fn job(&self, number: u32) -> Option<Arc<Job>> {
        let jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.iter().find(|(kept, _)| *kept == number).map(|(_, job)| job.clone())
    }
}
