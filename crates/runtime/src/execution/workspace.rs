//! The agent's workspace, whose file operations obey the path policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::policy::PathPolicy;
use donegate_core::settings::{CommandLine, Settings};
use donegate_sandbox::{Command, FileError, Job, Sandbox};
use donegate_workspace::{OpenError, Workspace};
use tokio::sync::Mutex;

use super::{ExecutionError, Result};

/// The largest file that the harness reads or edits whole.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// The kernel takes 128 KiB in one argument or variable.
const MAX_PART_BYTES: usize = 100_000;

pub(crate) struct AgentWorkspace {
    pub inner: Workspace,
    policy: PathPolicy,
    /// Models write for bash, so it is used where there is one.
    shell: &'static str,
    /// Background jobs, by the number of the tool call that started each.
    pub jobs: Mutex<BTreeMap<u32, Arc<Job>>>,
}

/// Why an agent's operation was not done. The agent is told the first two; `Fatal` ends the run.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OperationError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Fatal(ExecutionError),
}

impl<E: Into<ExecutionError>> From<E> for OperationError {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl OperationError {
    pub(crate) fn at(path: &Path) -> impl Fn(FileError) -> Self {
        move |error| match error {
            FileError::Sandbox(error) => error.into(),
            error => Self::Failed(format!("{}: {error}.", path.display())),
        }
    }
}

impl AgentWorkspace {
    pub(super) async fn new(workspace: Workspace, settings: &Settings) -> Result<Self> {
        let policy = PathPolicy::new(&settings.policy).map_err(OpenError::from)?;
        let has_bash = workspace.sandbox().read(Path::new("/bin/bash"), 0, 0).await.is_ok();
        let shell = if has_bash { "/bin/bash" } else { "/bin/sh" };
        Ok(Self { inner: workspace, policy, shell, jobs: Mutex::default() })
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        self.inner.sandbox()
    }

    pub(crate) fn command(&self, line: &CommandLine) -> Command {
        self.inner.traced(match line {
            CommandLine::Shell(script) => through_variables(self.shell, script),
            CommandLine::Argv(words) => Command::argv(words.clone()),
        })
    }

    /// Resolves a path's symlinks, and makes it relative to the top of the repository.
    pub(crate) async fn locate(&self, path: &Path) -> Result<PathBuf, OperationError> {
        let resolved = self.sandbox().resolve(path).await.map_err(OperationError::at(path))?;
        let Ok(inside) = resolved.strip_prefix(self.inner.root()) else {
            let path = path.display();
            let reason = format!("{path} leads outside the repository. Use a path inside it.");
            return Err(OperationError::Refused(reason));
        };
        match self.policy.may_change(inside) {
            Err(hidden) if self.policy.is_hidden(inside) => {
                Err(OperationError::Refused(format!("{hidden}.")))
            }
            _ => Ok(inside.into()),
        }
    }

    pub(crate) async fn locate_to_change(&self, path: &Path) -> Result<PathBuf, OperationError> {
        let inside = self.locate(path).await?;
        let refused = |refusal| OperationError::Refused(format!("{refusal}."));
        self.policy.may_change(&inside).map_err(refused)?;
        Ok(inside)
    }

    /// Reads a whole file. `path` must come from `locate`.
    pub(crate) async fn read(&self, path: &Path) -> Result<Vec<u8>, OperationError> {
        let read =
            self.sandbox().read(path, 0, MAX_FILE_BYTES).await.map_err(OperationError::at(path))?;
        if read.size > MAX_FILE_BYTES {
            return Err(OperationError::Failed(format!(
                "{} has {} bytes, and file tools take {MAX_FILE_BYTES}. Use a command.",
                path.display(),
                read.size
            )));
        }
        Ok(read.bytes)
    }

    pub(crate) async fn write(&self, path: &Path, content: &[u8]) -> Result<(), OperationError> {
        self.sandbox().write(path, content).await.map_err(OperationError::at(path))
    }
}

/// Gives the shell its script in variables, which it unsets at once. As an argument, the script
/// could not be long, and its own `pkill -f` would match it. A file would fail on a full disk,
/// where a command is needed to make room.
fn through_variables(shell: &str, mut script: &str) -> Command {
    let (mut command, mut names, mut parts) = (Command::default(), String::new(), String::new());
    loop {
        let (part, rest) = script.split_at(script.floor_char_boundary(MAX_PART_BYTES));
        let name = format!("_{}", command.env.len());
        names += &format!(" {name}");
        parts += &format!("${name}");
        command.env.insert(name, part.into());
        script = rest;
        if script.is_empty() {
            break;
        }
    }
    command.argv = vec![shell.into(), "-c".into(), format!("eval \"unset{names}; {parts}\"")];
    command
}
