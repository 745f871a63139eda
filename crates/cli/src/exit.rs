//! Exit statuses, and the errors that end a command with one.

use std::fmt::Display;

use donegate_control::ControlError;
use donegate_runtime::runs::{ExecutionError, RunError};
use donegate_runtime::settings::{self, SettingsError};
use donegate_store::StoreError;
use donegate_workspace::{ErrorKind, WorkspaceError};

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

pub(crate) const HELP: &str = "\
Exit status:
  0  Verified, or the command did its job
  1  Ended without a pass
  2  Wrong call or settings; nothing was started
  3  Waiting for a person
  4  Could not run: sandbox, store, provider or test command unusable";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done,
    NoPass,
    WrongCall,
    Waiting,
    CouldNotRun,
    /// The exit status of the command that `donegate exec` ran.
    Passed(u8),
}

impl Exit {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::NoPass => 1,
            Self::WrongCall => 2,
            Self::Waiting => 3,
            Self::CouldNotRun => 4,
            Self::Passed(code) => code,
        }
    }
}

/// Why a command stopped short. The message names the cause and what to do next.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn refused(cause: impl Display) -> Self {
        Self { exit: Exit::NoPass, message: cause.to_string() }
    }

    pub(crate) fn wrong_call(cause: impl Display) -> Self {
        Self { exit: Exit::WrongCall, message: cause.to_string() }
    }

    pub(crate) fn could_not_run(cause: impl Display) -> Self {
        Self { exit: Exit::CouldNotRun, message: cause.to_string() }
    }

    pub(crate) fn followed_by(self, words: &str) -> Self {
        Self { message: self.message + words, ..self }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Settings(error) => error.into(),
            RunError::Execution(ExecutionError::Workspace(WorkspaceError {
                kind: ErrorKind::Conflict,
                ..
            }))
            | RunError::NotAccepted(_)
            | RunError::Interrupted => Self::refused(error),
            _ if error.is_wrong_call() => Self::wrong_call(error),
            _ => Self::could_not_run(error),
        }
    }
}

impl From<ControlError> for Failure {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::Run(error) => error.into(),
            ControlError::WrongCall(_) => Self::wrong_call(error),
            ControlError::Refused(_) | ControlError::Raced(_) => Self::refused(error),
            _ => Self::could_not_run(error),
        }
    }
}

impl From<donegate_service::Error> for Failure {
    fn from(error: donegate_service::Error) -> Self {
        use donegate_service::Kind::{Full, RateLimited, Refused, TooSlow, Unavailable};
        match error.kind {
            Refused => Self::refused(error),
            Full | RateLimited | TooSlow | Unavailable => Self::could_not_run(error),
            _ => Self::wrong_call(error),
        }
    }
}

impl From<SettingsError> for Failure {
    fn from(error: SettingsError) -> Self {
        match error.kind {
            settings::ErrorKind::Unwritable => Self::could_not_run(error),
            _ => Self::wrong_call(error),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        RunError::from(error).into()
    }
}

donegate_workspace::from_workspace_errors!(Failure);

impl From<WorkspaceError> for Failure {
    fn from(error: WorkspaceError) -> Self {
        RunError::from(error).into()
    }
}
