//! Why work on a run's files, sandbox or tests failed.

use donegate_model::mcp::McpError;
use donegate_sandbox::SandboxError;
use donegate_store::blobs::BlobError;
use donegate_verify::VerifyError;
use donegate_workspace::{ErrorKind, WorkspaceError};

pub(crate) type Result<T, E = ExecutionError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ExecutionError {
    #[error(transparent)]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    /// The tests cannot run, and `advice` names ignored files that they may need.
    #[error("{source}\n{}", advice.join("\n"))]
    LeftOut { source: Box<VerifyError>, advice: Vec<String> },
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    Mcp(#[from] McpError),
    #[error("the agent could not run: {0}")]
    Agent(String),
    #[error("donegate has a bug: the run has no {0}. Please report it")]
    Missing(&'static str),
    #[error("donegate has a bug: {0}. Please report it")]
    Panic(#[from] tokio::task::JoinError),
}

donegate_workspace::from_workspace_errors!(ExecutionError);

impl ExecutionError {
    pub(crate) fn is_wrong_call(&self) -> bool {
        match self {
            Self::Blob(BlobError::Setting(_)) => true,
            Self::Workspace(error) => error.kind == ErrorKind::WrongCall,
            _ => false,
        }
    }

    /// Whether the object store is unreachable, which is no fault of the run.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::Blob(error) | Self::Verify(VerifyError::Blob(error)) => {
                matches!(error, BlobError::Unavailable { .. })
            }
            Self::Workspace(error) | Self::Verify(VerifyError::Workspace(error)) => {
                error.kind == ErrorKind::Outage
            }
            _ => false,
        }
    }
}

/// Keeps file work off the thread that drives the run.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await?)
}
