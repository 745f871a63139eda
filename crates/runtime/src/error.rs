//! Why a run could not be started, driven or read.

use donegate_core::run::Refused;
use donegate_model::ModelSetupError;
use donegate_store::StoreError;

use crate::delivery::DeliveryError;
use crate::execution::ExecutionError;
use crate::settings::SettingsError;
use crate::survey::SkillsError;

pub type Result<T, E = RunError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Model(#[from] ModelSetupError),
    #[error(transparent)]
    Skills(#[from] SkillsError),
    #[error(transparent)]
    Refused(#[from] Refused),
    /// The call cannot be served as it is, and nothing was started.
    #[error("{0}")]
    WrongCall(String),
    /// The run is not in a state that a person could accept.
    #[error("{0}")]
    NotAccepted(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Execution(ExecutionError),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    #[error("cannot hand the run to a worker: {0}. It stays queued; check that Temporal is up")]
    Dispatch(String),
    #[error("cannot tell whether the run may go on, so it stays queued: {0}")]
    Undecided(String),
    #[error("stopped before the end")]
    Interrupted,
    #[error("donegate has a bug: {0}. Please report it")]
    Bug(String),
}

impl<E: Into<ExecutionError>> From<E> for RunError {
    fn from(error: E) -> Self {
        Self::Execution(error.into())
    }
}

impl RunError {
    /// Whether the caller asked for something wrong, as against something failing.
    pub fn is_wrong_call(&self) -> bool {
        use StoreError::{Address, Ambiguous, BadCursor, Owned, UnknownRun};
        match self {
            Self::Settings(_) | Self::Model(_) | Self::Refused(_) | Self::WrongCall(_) => true,
            Self::Skills(_) => true,
            Self::Store(Address(_) | BadCursor | UnknownRun(_) | Ambiguous(_) | Owned(_)) => true,
            Self::Execution(error) | Self::Delivery(DeliveryError::Capture(error)) => {
                error.is_wrong_call()
            }
            Self::Delivery(error) => !error.is_transient(),
            _ => false,
        }
    }

    /// Whether a store or Temporal is out of reach, or refuses this machine. The run
    /// is then as its last commit left it, and can go on later or elsewhere.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Store(StoreError::Database { .. }) | Self::Dispatch(_) | Self::Undecided(_) => {
                true
            }
            Self::Execution(error) => error.is_outage(),
            Self::Delivery(error) => error.is_outage(),
            _ => false,
        }
    }
}
