//! A change set: the differences from a base.

use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::{Batch, Blobs};
use serde::{Deserialize, Serialize};

use crate::disk::{FORMAT, PathMap, paths, raw};
use crate::error::{IoContext, OverLimit, PathError, Result, StorageError};
use crate::limits::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES};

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

impl Change {
    pub(crate) fn git_mode(&self) -> Option<&'static str> {
        match self {
            Self::File { executable: false, .. } => Some("100644"),
            Self::File { executable: true, .. } => Some("100755"),
            Self::Link { .. } => Some("120000"),
            Self::Deleted => None,
        }
    }
}

/// Files and symlinks by path. A path that is not listed is absent.
pub(crate) type Files = PathMap<Change>;

impl Files {
    pub(crate) fn at(&self, path: &Path) -> &Change {
        self.get(path).unwrap_or(&Change::Deleted)
    }

    pub(crate) fn overlaid(&self, changes: &Self) -> Self {
        let all =
            self.iter().filter(|(path, _)| !changes.contains_key(*path)).chain(changes.iter());
        let remaining = all.filter(|(_, held)| **held != Change::Deleted);
        remaining.map(|(path, held)| (path.clone(), held.clone())).collect()
    }
}

/// The differences from a base: exactly what the patch contains.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangeSet(pub(crate) Files);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    changes: T,
}

impl ChangeSet {
    pub fn changes(&self) -> impl Iterator<Item = (&Path, &Change)> {
        self.0.iter().map(|(path, change)| (path.as_path(), change))
    }

    pub fn get(&self, path: &Path) -> Option<&Change> {
        self.0.get(path)
    }

    /// What `path` holds once these changes are made to `files`.
    pub(crate) fn over<'a>(&'a self, files: &'a Files, path: &Path) -> &'a Change {
        self.get(path).unwrap_or_else(|| files.at(path))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Setting a file or symlink drops the entries above or below it, which cannot coexist.
    pub fn set(&mut self, path: PathBuf, change: Change) {
        if change != Change::Deleted {
            self.clear_way(&path);
        }
        self.0.insert(path, change);
    }

    pub fn revert(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// Drops the files and symlinks at, above and below `path`, and returns their paths.
    pub(crate) fn clear_way(&mut self, path: &Path) -> Vec<PathBuf> {
        let above = paths::parents(path).filter_map(|parent| self.0.get_key_value(parent));
        let in_the_way =
            above.chain(self.0.under(path)).filter(|(_, held)| **held != Change::Deleted);
        let dropped: Vec<PathBuf> = in_the_way.map(|(path, _)| path.clone()).collect();
        dropped.iter().for_each(|path| self.revert(path));
        dropped
    }

    pub fn changed_files(&self) -> Vec<String> {
        let mut names: Vec<String> =
            self.0.keys().map(|path| path.to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Equal change sets have equal digests.
    pub fn save(&self, blobs: &Blobs) -> Result<Digest> {
        Ok(blobs.put(&self.encode()?)?)
    }

    pub(crate) fn save_in(&self, batch: &mut Batch) -> Result<Digest> {
        Ok(batch.put(&self.encode()?[..])?)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let stored = Stored { version: FORMAT, changes: &self.0 };
        serde_json::to_vec(&stored).doing("encode", "a tree".as_ref())
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.0.values().filter_map(|held| match held {
            Change::File { blob, .. } => Some(*blob),
            _ => None,
        })
    }

    pub fn load(blobs: &Blobs, digest: Digest) -> Result<Self> {
        match blobs.get_json(digest)? {
            Stored { version: FORMAT, changes } => {
                // Fetching now reports an outage here, not in a tool that would turn it into text.
                let set = Self(changes);
                blobs.prefetch(set.blobs())?;
                Ok(set)
            }
            _ => Err(StorageError::Unreadable { what: format!("the tree {}", digest.short()) }),
        }
    }

    /// A change set may come from anywhere, so call this before writing one out.
    pub(crate) fn check_paths(&self) -> Result<(), PathError> {
        match self.0.keys().find(|path| !paths::may_be_changed(path)) {
            Some(path) => Err(PathError::Forbidden(path.clone())),
            None => Ok(()),
        }
    }
}

/// Enforces the limits on a change set while it is gathered, before its content is stored.
#[derive(Default)]
pub(crate) struct Tally {
    files: usize,
    bytes: u64,
    largest: (u64, PathBuf),
}

impl Tally {
    pub(crate) fn add(&mut self, path: &Path, size: u64) -> Result<(), OverLimit> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size);
        if size > self.largest.0 {
            self.largest = (size, path.into());
        }
        if self.files > MAX_CHANGED_FILES {
            return Err(OverLimit::Files { example: path.into() });
        }
        if self.bytes > MAX_CHANGED_BYTES {
            return Err(OverLimit::Bytes { largest: self.largest.1.clone() });
        }
        Ok(())
    }
}
