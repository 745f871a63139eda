//! Why a run could not be started, driven or read.

use donegate_core::run::Refused;
use donegate_model::ModelSetupError;
use donegate_model::mcp::McpError;
use donegate_sandbox::SandboxError;
use donegate_store::StoreError;
use donegate_store::blobs::BlobError;
use donegate_verify::VerifyError;
use donegate_workspace::{ErrorKind, WorkspaceError};

use crate::delivery::DeliveryError;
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
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    /// Tests that cannot run, and lines on the files that they did not see.
    #[error("{source}\n{}", advice.join("\n"))]
    LeftOut { source: Box<VerifyError>, advice: Vec<String> },
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    Mcp(#[from] McpError),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    #[error("cannot hand the run to a worker: {0}. It stays queued; check that Temporal is up")]
    Dispatch(String),
    #[error("cannot tell whether the run may go on, so it stays queued: {0}")]
    Undecided(String),
    #[error("the agent could not run: {0}")]
    Agent(String),
    #[error("stopped before the end")]
    Interrupted,
    #[error("donegate has a bug: {0}. Please report it")]
    Bug(String),
}

donegate_workspace::from_workspace_errors!(RunError);

impl RunError {
    /// Whether the caller asked for something wrong, as against something failing.
    pub fn is_wrong_call(&self) -> bool {
        match self {
            Self::Settings(_) | Self::Model(_) | Self::Refused(_) | Self::WrongCall(_) => true,
            Self::Delivery(error) => !error.may_pass(),
            Self::Skills(_) | Self::Blob(BlobError::Setting(_)) => true,
            Self::Store(error) => matches!(
                error,
                StoreError::Address(_)
                    | StoreError::BadCursor
                    | StoreError::UnknownRun(_)
                    | StoreError::Ambiguous(_)
                    | StoreError::Owned(_)
            ),
            Self::Workspace(error) => error.kind == ErrorKind::WrongCall,
            _ => false,
        }
    }

    /// Whether a store or Temporal is out of reach, or refuses this machine. The run
    /// is then as its last commit left it, and can go on later or elsewhere.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Store(error) => matches!(error, StoreError::Database { .. }),
            Self::Dispatch(_) | Self::Undecided(_) => true,
            Self::Blob(error) | Self::Verify(VerifyError::Blob(error)) => {
                matches!(error, BlobError::Unavailable { .. })
            }
            Self::Workspace(error)
            | Self::Verify(VerifyError::Workspace(error))
            | Self::Delivery(DeliveryError::Workspace(error)) => error.kind == ErrorKind::Outage,
            _ => false,
        }
    }

    pub(crate) fn lacks(what: &str) -> Self {
        Self::Bug(format!("the run has no {what}"))
    }
}

/// Keeps file work off the thread that drives the run.
pub(crate) async fn blocking<T: Send + 'static, E: Into<RunError> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|panic| RunError::Bug(panic.to_string()))?.map_err(Into::into)
}
