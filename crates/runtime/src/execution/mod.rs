//! What the effects of one run share while one process drives it.

mod error;
mod files;
mod lazy_workspace;
mod merged;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::run::{Action, Input};
use donegate_core::settings::Settings;
use donegate_host::credentials::Credentials;
use donegate_host::environment::Environment;
use donegate_host::secrets::Secrets;
use donegate_workspace::{ChangeSet, WorkspaceStore};
use futures::future::BoxFuture;

pub use error::ExecutionError;
pub(crate) use error::{Result, blocking};
pub(crate) use files::{Checkpoint, RunFiles, patch_of};
pub(crate) use lazy_workspace::{LazyWorkspace, first_change, sources_among};
pub(crate) use workspace::{AgentWorkspace, MAX_FILE_BYTES, OperationError};

/// An effect being performed, which ends in an input for the run's state machine.
pub(crate) type Work = BoxFuture<'static, Result<Input>>;

/// A run's settings and surroundings, which stay the same until its driver ends.
pub(crate) struct RunConfig {
    pub id: String,
    pub settings: Settings,
    pub home: PathBuf,
    pub env: Environment,
    pub workspaces: WorkspaceStore,
    pub has_shared_database: bool,
    pub secrets: Secrets,
    pub credentials: Credentials,
}

/// A risky action, with the run's files that it acts on.
#[derive(Clone)]
pub(crate) struct ActionContext {
    pub config: Arc<RunConfig>,
    pub action: Action,
    pub base: Digest,
    pub changes: ChangeSet,
}
