//! A base: the immutable copy of a source that a run starts from.

mod checkout;
mod contents;
pub(crate) mod left_out;
mod uncommitted;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use donegate_core::digest::Digest;
use donegate_store::blobs::Blobs;
use serde::{Deserialize, Serialize};

use crate::change_set::{Change, ChangeSet, Files};
use crate::disk::{self, PathMap, folder, paths, raw};
use crate::error::{PathError, Result, StorageError};
use crate::git::{Committed, Head, ObjectFormat};
use crate::listing::{Hidden, IgnoreRules};
use crate::store::{LocalStore, Stack, WorkspaceStore};
pub(crate) use checkout::{Target, Writer};
pub use contents::BaseReader;
pub(crate) use contents::Contents;
use contents::read_start;
pub(crate) use uncommitted::{Recovery, distance, recover};

/// As many links as the kernel follows in one path.
const MAX_LINKS: usize = 40;

/// The permanent description of a base. It outlives the copy of the files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(with = "raw")]
    pub(crate) source: PathBuf,
    pub(crate) files: Files,
    pub(crate) ignored: PathMap<()>,
    pub(crate) unreadable: PathMap<()>,
    pub(crate) object_format: ObjectFormat,
    pub(crate) head: Option<Head>,
    pub(crate) rules: IgnoreRules,
    pub(crate) hidden: Hidden,
    /// The changes that a set-up command made. A sandbox starts with them; the source lacks them.
    pub(crate) prepared: Files,
    /// Older records end before this field.
    #[serde(deserialize_with = "unless_ended")]
    pub(crate) origin: Option<Origin>,
    #[serde(skip)]
    pub(crate) initial: OnceLock<Files>,
}

/// What the source had besides the files of the base.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) included: Vec<String>,
    pub(crate) left_out: PathMap<()>,
    /// `None` unless the sandbox has the source's own history.
    pub(crate) committed: Option<Committed>,
}

/// The record's digest has been checked, so the only possible error is an early end.
fn unless_ended<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Origin>, D::Error> {
    Ok(Option::deserialize(from).unwrap_or_default())
}

impl Record {
    /// The files that count, as a sandbox first sees them.
    pub(crate) fn initial(&self) -> &Files {
        if self.prepared.is_empty() {
            return &self.files;
        }
        self.initial.get_or_init(|| self.files.overlaid(&self.prepared))
    }

    pub(crate) fn prepare(&mut self, changes: &Files) {
        self.prepared.extend(changes.iter().map(|(path, held)| (path.clone(), held.clone())));
        self.initial.take();
    }
}

/// An immutable copy of a source.
#[derive(Clone)]
pub struct Base {
    pub(crate) store: Arc<LocalStore>,
    id: Digest,
    record: Arc<Record>,
}

impl Base {
    pub(crate) fn new(store: &Arc<LocalStore>, id: Digest, record: Record) -> Self {
        Self { store: store.clone(), id, record: Arc::new(record) }
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn committed(&self) -> Option<&Committed> {
        self.record.origin.as_ref()?.committed.as_ref()
    }

    /// A hash of the source's path and of all that the base holds.
    pub fn id(&self) -> Digest {
        self.id
    }

    pub(crate) fn is_unbundled(&self) -> bool {
        self.id() == unbundled_id()
    }

    pub fn source(&self) -> &Path {
        &self.record.source
    }

    pub fn blobs(&self) -> &Blobs {
        &self.store.blobs
    }

    /// The files and links that count: those that are tracked or not ignored. Sorted.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.record.files.keys().map(PathBuf::as_path)
    }

    pub fn files_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let under = self.record.files.under(folder).map(|(path, _)| path.as_path());
        under.filter(move |it| *it != folder)
    }

    /// What a path that counts holds. Its content is read through [`Base::read`], not the blobs.
    pub fn get(&self, path: &Path) -> Option<&Change> {
        self.record.files.get(path)
    }

    /// The topmost ignored folders and files that the base includes, whole or in part.
    pub fn ignored(&self) -> impl Iterator<Item = &Path> {
        self.record.ignored.keys().map(PathBuf::as_path)
    }

    /// Those of [`Base::ignored`] that are folders, until gc frees the copy.
    pub fn ignored_folders(&self) -> Result<impl Iterator<Item = &Path>> {
        let contents = self.contents()?;
        let is_folder =
            move |path: &&Path| contents.stat(path).is_some_and(|it| folder::kind(&it).is_dir());
        Ok(self.ignored().filter(is_folder))
    }

    /// At most `limit` bytes of a file at or below one of [`Base::ignored`], until gc frees the copy.
    pub fn start_of_ignored(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        if !path.ancestors().any(|above| self.record.ignored.contains_key(above)) {
            return Ok(None);
        }
        self.contents()?.in_layers(path).map(|file| read_start(file, path, limit)).transpose()
    }

    /// Whether a new file at `path` would be ignored, as one in a dependency folder is.
    pub fn ignores(&self, path: &Path) -> bool {
        let rules = &self.record.rules;
        rules.ignores(path, false) || paths::parents(path).any(|parent| rules.ignores(parent, true))
    }

    pub fn head(&self) -> Option<&Head> {
        self.record.head.as_ref()
    }

    /// Whether the base would lack this path even if the source had it.
    pub fn left_out(&self, path: &Path) -> bool {
        self.record.hidden.covers(path)
            || path.ancestors().any(|above| self.record.unreadable.contains_key(above))
    }

    /// The files that differ from `committed`, which maps each path to git's mode and object id.
    pub fn files_unlike(
        &self,
        committed: &BTreeMap<PathBuf, (String, String)>,
    ) -> Result<Vec<PathBuf>> {
        let (record, contents, mut unlike) = (self.record(), self.contents()?, Vec::new());
        for (path, held) in record.files.iter() {
            let entry =
                committed.get(path).filter(|(mode, _)| held.git_mode() == Some(mode.as_str()));
            match entry {
                Some((_, id)) if record.object_format.name(&contents.bytes(path, held)?) == *id => {
                }
                _ => unlike.push(path.clone()),
            }
        }
        Ok(unlike)
    }

    /// What was left out because the user may not read it.
    pub fn unreadable(&self) -> impl Iterator<Item = &Path> {
        self.record.unreadable.keys().map(PathBuf::as_path)
    }

    /// Whether gc has left the copy that a workspace needs.
    #[cfg(test)]
    pub(crate) fn is_runnable(&self) -> bool {
        self.store.base(self.id).is_ok_and(|entry| self.store.has(&entry.stack))
    }

    /// A file that counts. Links are followed only to other files that count.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_in(&ChangeSet::default(), path)
    }

    /// As [`Base::read`], with `changes` applied.
    pub fn read_in(&self, changes: &ChangeSet, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.resolve(changes, path) {
            Some((path, blob)) => self.contents()?.read(&path, blob).map(Some),
            None => Ok(None),
        }
    }

    /// Resolves a path through the symlinks that count. `None` if it leads out of the base.
    pub fn follow(&self, path: &Path) -> Option<PathBuf> {
        self.reach(&ChangeSet::default(), path).map(|(path, _)| path)
    }

    pub(crate) fn resolve(&self, changes: &ChangeSet, path: &Path) -> Option<(PathBuf, Digest)> {
        self.reach(changes, path).and_then(|(path, blob)| Some((path, blob?)))
    }

    fn reach(&self, changes: &ChangeSet, path: &Path) -> Option<(PathBuf, Option<Digest>)> {
        let held = |path: &Path| changes.over(&self.record.files, path);
        if changes.is_empty()
            && let Some((path, Change::File { blob, .. })) = self.record.files.get_key_value(path)
        {
            // In a base, no parent of a file can be a symlink.
            return Some((path.clone(), Some(*blob)));
        }
        let mut wanted = self.source().join(path);
        for _ in 0..MAX_LINKS {
            let mut names = wanted.strip_prefix(self.source()).ok()?.iter();
            let mut reached = PathBuf::new();
            let target = loop {
                match (names.next(), held(&reached)) {
                    (None, Change::File { blob, .. }) => return Some((reached, Some(*blob))),
                    (None, _) => return Some((reached, None)),
                    (Some(name), _) if name == ".." => reached.pop().then_some(())?,
                    (Some(name), _) => reached.push(name),
                }
                if let Change::Link { target } = held(&reached) {
                    break target;
                }
            };
            wanted = self.source().join(reached.parent()?).join(target).join(names.as_path());
        }
        None
    }

    pub(crate) fn contents(&self) -> Result<Contents> {
        if self.is_unbundled() {
            return Ok(Contents::new(&self.store, &Stack::new()));
        }
        let stack = self.store.base(self.id)?.stack;
        let uploaded =
            if self.store.has(&stack) { None } else { self.store.remote_base(self.id)? };
        Ok(Contents::new(&self.store, &stack).or_remote(uploaded))
    }

    /// Refuses a change set that names a forbidden or hidden path.
    pub(crate) fn admit(&self, changes: &ChangeSet) -> Result<(), PathError> {
        changes.check_paths()?;
        match changes.0.keys().find(|path| self.record.hidden.covers(path)) {
            Some(path) => Err(PathError::Hidden(path.clone())),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Base").field("id", &self.id).field("source", &self.source()).finish()
    }
}

impl WorkspaceStore {
    pub fn open(&self, id: Digest) -> Result<Base> {
        let record = disk::decode(&self.store.blobs.get(self.store.base(id)?.record)?);
        let unreadable = || StorageError::Unreadable { what: format!("the base {}", id.short()) };
        Ok(Base::new(&self.store, id, record.ok_or_else(unreadable)?))
    }
}

pub(crate) fn unbundled_id() -> Digest {
    Digest::of(b"a base from a bundle")
}
