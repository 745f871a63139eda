use crate::execution::OperationError;
use crate::runs::RunError;

/// Why something could not be done. The message names the cause and what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call or the settings are wrong, and nothing was started.
    WrongCall,
    /// Policy refused an agent's operation. The attempt can go on.
    Refused,
    /// An agent's operation failed, as on a missing file. The attempt can go on.
    Failed,
    /// The sandbox, the store or another part is unusable.
    CouldNotRun,
}

impl Error {
    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Not a `From` impl, which would make the internal errors part of the promised API.
    pub(super) fn of_run(error: impl Into<RunError>) -> Self {
        let error: RunError = error.into();
        let kind =
            if error.is_wrong_call() { ErrorKind::WrongCall } else { ErrorKind::CouldNotRun };
        Self { kind, message: error.to_string() }
    }

    pub(super) fn of(error: OperationError) -> Self {
        match error {
            OperationError::Refused(message) => Self { kind: ErrorKind::Refused, message },
            OperationError::Failed(message) => Self { kind: ErrorKind::Failed, message },
            OperationError::Fatal(error) => Self::of_run(error),
        }
    }
}
