//! Why an operation on a release, an eval or a decision failed.

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::conversation::ModelFault;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::SettingsError;
use donegate_runtime::survey::SkillsError;
use donegate_store::StoreError;
use donegate_store::blobs::BlobError;

pub type Result<T, E = ControlError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// The call cannot be served as it is, and nothing was started.
    #[error("{0}")]
    WrongCall(String),
    /// The evidence does not allow the operation.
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

macro_rules! from_run_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for ControlError {
            fn from(error: $error) -> Self {
                Self::Run(error.into())
            }
        }
    )*};
}

from_run_errors!(SettingsError, StoreError, BlobError, SkillsError);

impl From<serde_json::Error> for ControlError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a record of a release or an eval ({error})"))
    }
}

pub(crate) fn remove_if_present(file: &Path) -> Result<()> {
    match std::fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(ControlError::file(file)),
    }
}
