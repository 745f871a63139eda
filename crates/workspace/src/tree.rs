//! The differences from a base.

use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::{Batch, Blobs};
use serde::{Deserialize, Serialize};

use super::error::{Doing, Excess, Result, WorkspaceError};
use super::paths::{self, PathMap, raw};
use super::{FORMAT, MAX_CHANGED_BYTES, MAX_CHANGED_FILES};

/// What a path holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    File {
        blob: Digest,
        executable: bool,
    },
    Link {
        #[serde(with = "raw")]
        target: PathBuf,
    },
    Deleted,
}

/// Files and links by path. A path that is not listed holds nothing.
pub(super) type Files = PathMap<Change>;

impl Files {
    pub(super) fn at(&self, path: &Path) -> &Change {
        self.get(path).unwrap_or(&Change::Deleted)
    }

    /// These files with `changes` made to them.
    pub(super) fn overlaid(&self, changes: &Self) -> Self {
        let all =
            self.iter().filter(|(path, _)| !changes.contains_key(*path)).chain(changes.iter());
        let remaining = all.filter(|(_, held)| **held != Change::Deleted);
        remaining.map(|(path, held)| (path.clone(), held.clone())).collect()
    }
}

/// The differences from a base: exactly the patch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangeSet(pub(super) Files);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    changes: T,
}

impl ChangeSet {
    /// In order of path.
    pub fn changes(&self) -> impl Iterator<Item = (&Path, &Change)> {
        self.0.iter().map(|(path, change)| (path.as_path(), change))
    }

    pub fn get(&self, path: &Path) -> Option<&Change> {
        self.0.get(path)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A file or link also displaces those of the tree's own that cannot exist beside it.
    pub fn set(&mut self, path: PathBuf, change: Change) {
        if change != Change::Deleted {
            self.clear_way(&path);
        }
        self.0.insert(path, change);
    }

    pub fn revert(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// Drops the files and links at, above and below `path`, and names them.
    pub(super) fn clear_way(&mut self, path: &Path) -> Vec<PathBuf> {
        let above = paths::parents(path).filter_map(|parent| self.0.get_key_value(parent));
        let in_the_way =
            above.chain(self.0.under(path)).filter(|(_, held)| **held != Change::Deleted);
        let dropped: Vec<PathBuf> = in_the_way.map(|(path, _)| path.clone()).collect();
        dropped.iter().for_each(|path| self.revert(path));
        dropped
    }

    /// The changed paths as sorted text.
    pub fn changed_files(&self) -> Vec<String> {
        let mut names: Vec<String> =
            self.0.keys().map(|path| path.to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Equal trees have equal digests.
    pub fn save(&self, blobs: &Blobs) -> Result<Digest> {
        Ok(blobs.put(&self.encode()?)?)
    }

    pub(super) fn save_in(&self, batch: &mut Batch) -> Result<Digest> {
        Ok(batch.put(&self.encode()?[..])?)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let stored = Stored { version: FORMAT, changes: &self.0 };
        serde_json::to_vec(&stored).doing("encode", "a tree".as_ref())
    }

    pub(super) fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.0.values().filter_map(|held| match held {
            Change::File { blob, .. } => Some(*blob),
            _ => None,
        })
    }

    pub fn load(blobs: &Blobs, digest: Digest) -> Result<Self> {
        match blobs.get_json(digest)? {
            Stored { version: FORMAT, changes } => {
                // Later reads then need no network, also where a failure would only become text.
                let tree = Self(changes);
                blobs.prefetch(tree.blobs())?;
                Ok(tree)
            }
            _ => Err(WorkspaceError::Unreadable { what: format!("the tree {}", digest.short()) }),
        }
    }

    /// Anyone can build or store a tree, so whatever writes one out asks this first.
    pub(super) fn check_paths(&self) -> Result<()> {
        match self.0.keys().find(|path| !paths::may_be_in_tree(path)) {
            Some(path) => Err(WorkspaceError::ForbiddenPath(path.clone())),
            None => Ok(()),
        }
    }
}

/// Holds a change to the limits while it is gathered, before its content is stored.
#[derive(Default)]
pub(super) struct Tally {
    files: usize,
    bytes: u64,
    largest: (u64, PathBuf),
}

impl Tally {
    pub(super) fn add(&mut self, path: &Path, size: u64) -> Result<(), Excess> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size);
        if size > self.largest.0 {
            self.largest = (size, path.into());
        }
        if self.files > MAX_CHANGED_FILES {
            return Err(Excess::Files { example: path.into() });
        }
        if self.bytes > MAX_CHANGED_BYTES {
            return Err(Excess::Bytes { largest: self.largest.1.clone() });
        }
        Ok(())
    }
}
