//! Exit statuses, and the errors that end a command with one.

use std::fmt::Display;

use donegate_control::ControlError;
use donegate_runtime::runs::RunError;
use donegate_store::StoreError;
use donegate_workspace::WorkspaceError;

use crate::print;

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
    /// The status of a command that the user ran through us.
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
    exit: Exit,
    message: String,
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

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn followed_by(self, words: &str) -> Self {
        Self { message: self.message + words, ..self }
    }

    pub(crate) fn report(self, json: bool) -> Exit {
        print::error(&self.message);
        if json {
            print_failure(&self.message);
        }
        self.exit
    }
}

/// The JSON of a command that has no result. Standard error has the cause, should this fail too.
pub(crate) fn print_failure(message: &str) {
    let _ = print::json(&serde_json::json!({ "success": false, "error": message }));
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Settings(error) => error.into(),
            RunError::Workspace(WorkspaceError::Conflict { .. }) | RunError::Interrupted => {
                Self::refused(error)
            }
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

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        RunError::from(error).into()
    }
}

impl From<WorkspaceError> for Failure {
    fn from(error: WorkspaceError) -> Self {
        RunError::from(error).into()
    }
}
