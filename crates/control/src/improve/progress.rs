//! The progress of an unfinished round, so that the same command resumes it and validates the same
//! proposal.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use serde::{Deserialize, Serialize};

use super::Proposal;
use crate::{ControlError, Result};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedProgress {
    /// The evals that are complete, in their order.
    pub evals: Vec<String>,
    pub proposal: Option<Proposal>,
    /// Spent on those evals and on the proposer.
    pub spent_usd: f64,
    #[serde(skip)]
    path: PathBuf,
}

impl SavedProgress {
    pub(super) fn open(home: &Path, about: Digest, fresh: bool) -> Result<Self> {
        let path = home.join(format!("improve/{about}.json"));
        let notes = match std::fs::read(&path) {
            Ok(text) if !fresh => serde_json::from_slice(&text).map_err(|error| {
                ControlError::WrongCall(format!("{}: {error}. Pass --fresh", path.display()))
            })?,
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(ControlError::file(&path)(error));
            }
            _ => Self::default(),
        };
        Ok(Self { path, ..notes })
    }

    pub(super) fn save(&self) -> Result<()> {
        let write = || {
            let folder = self.path.parent().unwrap_or(&self.path);
            std::fs::create_dir_all(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(self)?)?;
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map(drop).map_err(|it| it.error)
        };
        write().map_err(ControlError::file(&self.path))
    }

    pub(super) fn close(self) -> Result<()> {
        crate::error::remove_if_present(&self.path)
    }
}
