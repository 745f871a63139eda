//! The state of a source that a run starts from.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use donegate_core::digest::Digest;
use donegate_store::blobs::{Blobs, with_digest};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::error::{Doing, Result, WorkspaceError};
use super::export::Head;
use super::folder::{self, Folder};
use super::git::{Committed, ObjectFormat};
use super::hidden::Hidden;
use super::ignore::IgnoreRules;
use super::lay::{self, Writer};
use super::layers::FILES;
use super::paths::{self, PathMap, raw};
use super::remove;
use super::shipping::Afar;
use super::store::{Stack, Store};
use super::tree::{Change, ChangeSet, Files};

/// As many links as the kernel follows in one path.
const MAX_LINKS: usize = 40;

/// What is kept of a base for good.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(with = "raw")]
    pub(super) source: PathBuf,
    pub(super) files: Files,
    pub(super) ignored: PathMap<()>,
    pub(super) unreadable: PathMap<()>,
    pub(super) object_format: ObjectFormat,
    pub(super) head: Option<Head>,
    pub(super) rules: IgnoreRules,
    pub(super) hidden: Hidden,
    /// What a set-up command made of `files`. A sandbox starts with it; the source lacks it.
    pub(super) prepared: Files,
    /// A record of format 1 ends before this field.
    #[serde(deserialize_with = "unless_ended")]
    pub(super) origin: Option<Origin>,
    #[serde(skip)]
    pub(super) laid: OnceLock<Files>,
}

/// What the source had beside the files of the base.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    /// The globs of `workspace.include`.
    pub(super) included: Vec<String>,
    pub(super) left_out: PathMap<()>,
    /// `None` unless the sandbox has the source's own history.
    pub(super) committed: Option<Committed>,
}

/// A record's digest has been checked, so its end is the only thing that can go wrong here.
fn unless_ended<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Origin>, D::Error> {
    Ok(Option::deserialize(from).unwrap_or_default())
}

impl Record {
    /// The files that count, as a sandbox first sees them.
    pub(super) fn laid(&self) -> &Files {
        if self.prepared.is_empty() {
            return &self.files;
        }
        self.laid.get_or_init(|| self.files.overlaid(&self.prepared))
    }

    pub(super) fn prepare(&mut self, changes: &Files) {
        self.prepared.extend(changes.iter().map(|(path, held)| (path.clone(), held.clone())));
        self.laid.take();
    }
}

/// An immutable copy of a source.
#[derive(Clone)]
pub struct Base {
    pub(super) store: Arc<Store>,
    id: Digest,
    record: Arc<Record>,
}

impl Base {
    pub(super) fn new(store: &Arc<Store>, id: Digest, record: Record) -> Self {
        Self { store: store.clone(), id, record: Arc::new(record) }
    }

    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    pub(super) fn committed(&self) -> Option<&Committed> {
        self.record.origin.as_ref()?.committed.as_ref()
    }

    /// A hash of the source's path and of all that the base holds.
    pub fn id(&self) -> Digest {
        self.id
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

    /// Those of [`Base::files`] below a folder.
    pub fn files_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.record
            .files
            .under(folder)
            .map(|(path, _)| path.as_path())
            .filter(move |it| *it != folder)
    }

    /// What a path that counts holds. Its content is read through [`Base::read`], not the blobs.
    pub fn get(&self, path: &Path) -> Option<&Change> {
        self.record.files.get(path)
    }

    /// The topmost ignored folders and files that came in, whole or in part.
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
        let (Some(file), mut start) = (self.contents()?.in_layers(path), Vec::new()) else {
            return Ok(None);
        };
        file.take(limit as u64).read_to_end(&mut start).doing("read", path)?;
        Ok(Some(start))
    }

    /// Whether a new file at `path` would be ignored, as one in a dependency folder is.
    pub fn ignores(&self, path: &Path) -> bool {
        let rules = &self.record.rules;
        rules.ignores(path, false) || paths::parents(path).any(|parent| rules.ignores(parent, true))
    }

    /// What was left out because the user may not read it.
    pub fn unreadable(&self) -> impl Iterator<Item = &Path> {
        self.record.unreadable.keys().map(PathBuf::as_path)
    }

    /// Whether gc has left the copy that a room needs.
    #[cfg(test)]
    pub(super) fn is_runnable(&self) -> bool {
        self.store.base(self.id).is_ok_and(|entry| self.store.has(&entry.stack))
    }

    /// A file that counts. Links are followed only to other files that count.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_in(&ChangeSet::default(), path)
    }

    /// As [`Base::read`], with `tree` laid over the base.
    pub fn read_in(&self, tree: &ChangeSet, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.resolve(tree, path) {
            Some((path, blob)) => self.contents()?.read(&path, blob).map(Some),
            None => Ok(None),
        }
    }

    /// Where a path leads through the links that count, unless that is out of the base.
    pub fn follow(&self, path: &Path) -> Option<PathBuf> {
        self.reach(&ChangeSet::default(), path).map(|(path, _)| path)
    }

    pub(super) fn resolve(&self, tree: &ChangeSet, path: &Path) -> Option<(PathBuf, Digest)> {
        self.reach(tree, path).and_then(|(path, blob)| Some((path, blob?)))
    }

    fn reach(&self, tree: &ChangeSet, path: &Path) -> Option<(PathBuf, Option<Digest>)> {
        let held = |path: &Path| tree.get(path).unwrap_or_else(|| self.record.files.at(path));
        if tree.is_empty()
            && let Some((path, Change::File { blob, .. })) = self.record.files.get_key_value(path)
        {
            // In a base, no link can lie on the way to a file.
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

    /// Writes the files that count, with `tree` laid over them, into a new or empty folder.
    pub fn checkout(&self, tree: &ChangeSet, to: &Path) -> Result<()> {
        tree.check_paths()?;
        if to.is_file() {
            return Err(WorkspaceError::NotEmpty(to.into()));
        }
        fs::create_dir_all(to).doing("create", to)?;
        if fs::read_dir(to).doing("list", to)?.next().is_some() {
            return Err(WorkspaceError::NotEmpty(to.into()));
        }
        let contents = self.contents()?;
        let mut writer = Writer::new(to, lay::Target::Checkout, &contents);
        let kept = self.record.files.iter().filter(|(path, _)| tree.get(path).is_none());
        let mut all = kept.chain(tree.0.iter());
        // Half of the files would pass for the run's, and would stand in the way of another try.
        all.clone().try_for_each(|(path, held)| writer.put(path, held)).inspect_err(|_| {
            let tops = all.by_ref().filter_map(|(path, _)| path.iter().next());
            tops.for_each(|top| drop(remove::all(&to.join(top))));
        })
    }

    pub(super) fn contents(&self) -> Result<Contents> {
        if self.is_unbundled() {
            return Ok(Contents::new(&self.store, &Stack::new()));
        }
        let stack = self.store.base(self.id)?.stack;
        let shipped = if self.store.has(&stack) { None } else { self.store.shipped(self.id)? };
        Ok(Contents { afar: shipped.map(Afar::new), ..Contents::new(&self.store, &stack) })
    }

    /// Refuses a tree that names a path which no patch may touch.
    pub(super) fn admit(&self, tree: &ChangeSet) -> Result<()> {
        tree.check_paths()?;
        match tree.0.keys().find(|path| self.record.hidden.covers(path)) {
            Some(path) => Err(WorkspaceError::HiddenPath(path.clone())),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Base").field("id", &self.id).field("source", &self.source()).finish()
    }
}

/// Finds content by digest. A base's own lies in its layers until gc moves it to the blobs.
pub(super) struct Contents {
    layers: Vec<Folder>,
    /// The layers that gc has left of a stack. They also hold files that the others hid.
    remains: Vec<Folder>,
    blobs: Blobs,
    afar: Option<Afar>,
}

impl Contents {
    pub(super) fn new(store: &Store, stack: &Stack) -> Self {
        let layers =
            stack.iter().filter_map(|name| Folder::open(&store.layer(name).join(FILES)).ok());
        let (layers, remains) = match Vec::from_iter(layers) {
            all if all.len() == stack.len() => (all, Vec::new()),
            some => (Vec::new(), some),
        };
        Self { layers, remains, blobs: store.blobs.clone(), afar: None }
    }

    pub(super) fn in_layers(&self, path: &Path) -> Option<File> {
        self.layers.iter().find_map(|layer| layer.file(path).ok())
    }

    /// Of whatever the topmost layer that has `path` has there.
    pub(super) fn stat(&self, path: &Path) -> Option<Stat> {
        let stat =
            |layer: &Folder| layer.holder(path).and_then(|(above, name)| above.stat(name)).ok();
        self.layers.iter().find_map(stat)
    }

    /// The names that any layer has in `folder`.
    pub(super) fn names(&self, folder: &Path) -> impl Iterator<Item = OsString> {
        let names = |layer: &Folder| layer.folder(folder).and_then(|open| open.names()).ok();
        self.layers.iter().filter_map(names).flatten().map(|(name, _)| name)
    }

    pub(super) fn size(&self, path: &Path) -> Option<u64> {
        Some(self.stat(path)?.st_size as u64)
    }

    pub(super) fn open(&self, path: &Path, blob: Digest) -> Result<File> {
        if let Ok(file) = self.blobs.at_hand(blob) {
            return Ok(file);
        }
        let topmost = self.layers.iter().chain(&self.remains).find_map(|it| it.file(path).ok());
        let found = match (topmost.map(with_digest), &self.afar) {
            (Some(Ok((file, found))), _) if found == blob => Some(file),
            (_, Some(afar)) => afar.open(&self.blobs, path, blob)?,
            _ => None,
        };
        // A gc may have moved it between the looks.
        found.map_or_else(|| Ok(self.blobs.reader(blob)?), Ok)
    }

    pub(super) fn read(&self, path: &Path, blob: Digest) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.open(path, blob)?.read_to_end(&mut content).doing("read", path)?;
        Ok(content)
    }

    /// What git would store for a path: a file's content, or a link's target.
    pub(super) fn bytes(&self, path: &Path, held: &Change) -> Result<Vec<u8>> {
        match held {
            Change::File { blob, .. } => self.read(path, *blob),
            Change::Link { target } => Ok(paths::bytes(target).to_vec()),
            Change::Deleted => Ok(Vec::new()),
        }
    }
}
