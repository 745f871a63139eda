//! Why something did not become a task.

use std::fmt;

use donegate_runtime::runs::RunError;
use donegate_runtime::settings::SettingsError;
use donegate_verify::VerifyError;
use donegate_workspace::{ErrorKind, WorkspaceError};
use serde::Serialize;

use crate::ControlError;

#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub origin: String,
    pub reason: Reason,
    /// On one line. The repository may have written it.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    AlreadyThere,
    Merge,
    NoParent,
    NoGoal,
    NoTestChange,
    OnlyTests,
    PassesBefore,
    FailsAfter,
    CouldNotRun,
    Unsupported,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AlreadyThere => "it is in the suite already",
            Self::Merge => "it is a merge",
            Self::NoParent => "it has no parent",
            Self::NoGoal => "it does not say what it is for",
            Self::NoTestChange => "it adds or changes no test",
            Self::OnlyTests => "it changes only tests",
            Self::PassesBefore => "its tests pass before the change",
            Self::FailsAfter => "its own solution does not pass",
            Self::CouldNotRun => "its tests could not run",
            Self::Unsupported => "it cannot be a task",
        })
    }
}

pub(super) type TaskResult<T> = Result<T, TaskError>;

/// `Skip` ends the work on one task, and `Fatal` on all of them.
pub(super) enum TaskError {
    Skip(Reason, String),
    Fatal(ControlError),
}

impl Reason {
    pub(super) fn because(self, detail: impl ToString) -> TaskError {
        TaskError::Skip(self, detail.to_string())
    }
}

impl From<Reason> for TaskError {
    fn from(reason: Reason) -> Self {
        reason.because("")
    }
}

impl From<ControlError> for TaskError {
    fn from(error: ControlError) -> Self {
        Self::Fatal(error)
    }
}

impl From<SettingsError> for TaskError {
    fn from(error: SettingsError) -> Self {
        Self::Fatal(error.into())
    }
}

impl From<VerifyError> for TaskError {
    fn from(error: VerifyError) -> Self {
        match error {
            VerifyError::Unusable { .. } | VerifyError::SetUp { .. } => {
                Reason::CouldNotRun.because(error)
            }
            VerifyError::Workspace(error) => error.into(),
            other => Self::Fatal(RunError::from(other).into()),
        }
    }
}

impl From<WorkspaceError> for TaskError {
    fn from(error: WorkspaceError) -> Self {
        match error.kind {
            // A partial clone lacks the files of most commits.
            ErrorKind::TooLarge | ErrorKind::Git => Reason::Unsupported.because(error),
            _ => Self::Fatal(RunError::from(error).into()),
        }
    }
}

donegate_workspace::from_workspace_errors!(TaskError);
