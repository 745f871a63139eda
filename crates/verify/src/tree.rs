//! A base with a change set applied, as files that adapters can read.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use donegate_ecosystems::Files;
use donegate_workspace::{Base, Change, ChangeSet, StorageError};

use super::error::Result;

pub(super) struct Tree<'a> {
    base: &'a Base,
    patch: &'a ChangeSet,
    /// To an adapter a file that cannot be read looks absent, so the error is kept for `close`.
    error: Mutex<Option<StorageError>>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(base: &'a Base, patch: &'a ChangeSet) -> Self {
        Self { base, patch, error: Mutex::default() }
    }

    pub(super) fn entry(&self, path: &Path) -> &'a Change {
        self.patch.get(path).or_else(|| self.base.get(path)).unwrap_or(&Change::Deleted)
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        *self.entry(path) != Change::Deleted
    }

    /// The paths of its files, sorted.
    pub(super) fn present(&self) -> Vec<&'a Path> {
        let changes = self.patch.changes();
        let changed = HashSet::<&OsStr>::from_iter(changes.map(|(path, _)| path.as_os_str()));
        let mut kept = self.base.files().filter(|it| !changed.contains(it.as_os_str())).peekable();
        let mut present = Vec::new();
        for (path, _) in self.patch.changes().filter(|(_, entry)| **entry != Change::Deleted) {
            present.extend(std::iter::from_fn(|| kept.next_if(|it| *it < path)).chain([path]));
        }
        present.extend(kept);
        present
    }

    /// Fails if any read failed. Call it before trusting a result that came from the files.
    pub(super) fn close(self) -> Result<()> {
        let error = self.error.into_inner().unwrap_or_else(PoisonError::into_inner);
        error.map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Files for Tree<'_> {
    fn paths(&self) -> Vec<PathBuf> {
        self.present().into_iter().map(Into::into).collect()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.base.read_in(self.patch, path).unwrap_or_else(|error| {
            *self.error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            None
        })
    }
}
