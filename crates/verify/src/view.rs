//! A tree on its base, as files that adapters can read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use donegate_workspace::{Base, Change, ChangeSet, StorageError};

use super::error::Result;
use super::runners::Files;

pub(super) struct View<'a> {
    base: &'a Base,
    tree: &'a ChangeSet,
    /// To an adapter a file that cannot be read looks absent, so the error waits here.
    error: Mutex<Option<StorageError>>,
}

impl<'a> View<'a> {
    pub(super) fn new(base: &'a Base, tree: &'a ChangeSet) -> Self {
        Self { base, tree, error: Mutex::default() }
    }

    pub(super) fn held(&self, path: &Path) -> &'a Change {
        self.tree.get(path).or_else(|| self.base.get(path)).unwrap_or(&Change::Deleted)
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        *self.held(path) != Change::Deleted
    }

    /// Sorted.
    pub(super) fn present(&self) -> Vec<&'a Path> {
        let changes = self.tree.changes();
        let changed = HashSet::<&OsStr>::from_iter(changes.map(|(path, _)| path.as_os_str()));
        let mut kept = self.base.files().filter(|it| !changed.contains(it.as_os_str())).peekable();
        let mut present = Vec::new();
        for (path, _) in self.tree.changes().filter(|(_, held)| **held != Change::Deleted) {
            present.extend(std::iter::from_fn(|| kept.next_if(|it| *it < path)).chain([path]));
        }
        present.extend(kept);
        present
    }

    /// Call it before trusting what was made of the files.
    pub(super) fn close(self) -> Result<()> {
        let error = self.error.into_inner().unwrap_or_else(PoisonError::into_inner);
        error.map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Files for View<'_> {
    fn paths(&self) -> Vec<PathBuf> {
        self.present().into_iter().map(Into::into).collect()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.base.read_in(self.tree, path).unwrap_or_else(|error| {
            *self.error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            None
        })
    }
}

/// Files, some of which have other content.
pub(super) struct Amended<'a> {
    pub(super) under: &'a dyn Files,
    pub(super) over: &'a BTreeMap<PathBuf, Vec<u8>>,
}

impl Files for Amended<'_> {
    fn paths(&self) -> Vec<PathBuf> {
        let all = self.under.paths().into_iter().chain(self.over.keys().cloned());
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.over.get(path).cloned().or_else(|| self.under.read(path))
    }
}

/// A file as text, whatever it was saved with.
pub(super) fn text(files: &dyn Files, path: &Path) -> Option<String> {
    let text = String::from_utf8_lossy(&files.read(path)?).replace("\r\n", "\n");
    Some(text.trim_start_matches('\u{feff}').into())
}
