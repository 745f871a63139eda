//! Why a release, an eval or a decision could not be had.

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::conversation::ModelFault;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::SettingsError;
use donegate_store::StoreError;

pub type Result<T, E = ControlError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// The call cannot be served as it is, and nothing was started.
    #[error("{0}")]
    WrongCall(String),
    /// The evidence does not allow it.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("another process has just changed what `{0}` serves. See `donegate release show {0}`")]
    Raced(String),
    #[error(
        "cannot use the tables of releases and evals: {0}. Check the database and its disk's free space"
    )]
    Database(#[from] sqlx::Error),
    #[error("the proposer gave no answer: {0}")]
    Proposer(ModelFault),
    #[error("{0} is damaged. Restore the state folder from a backup")]
    Damaged(String),
    #[error("cannot use {}: {source}. Check its permissions and the disk's free space", path.display())]
    File { path: PathBuf, source: io::Error },
}

impl ControlError {
    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }

    pub(crate) fn bug(cause: impl ToString) -> Self {
        RunError::Bug(cause.to_string()).into()
    }
}

impl From<SettingsError> for ControlError {
    fn from(error: SettingsError) -> Self {
        Self::Run(error.into())
    }
}

impl From<StoreError> for ControlError {
    fn from(error: StoreError) -> Self {
        Self::Run(error.into())
    }
}

impl From<serde_json::Error> for ControlError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a record of a release or an eval ({error})"))
    }
}
