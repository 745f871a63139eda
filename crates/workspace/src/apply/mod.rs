//! Putting a tree into the source: the only place where donegate writes there.

mod journal;
mod losses;

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::copy_and_digest;
use rustix::fs::FileType;

use super::base::Record;
use super::error::{Doing, Result, WorkspaceError};
use super::folder::{self, Folder, present};
use super::store::{Lock, Store};
use super::{Base, Change, ChangeSet, paths};
pub(super) use journal::{Journal, Step};

/// What an apply found to do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    /// The paths that were written or deleted.
    pub changed: Vec<PathBuf>,
    /// The paths that held the change already.
    pub already: Vec<PathBuf>,
}

fn folder_of(store: &Store, source: &Path) -> PathBuf {
    store.root.join("applies").join(Digest::of(paths::bytes(source)).to_string())
}

/// Keeps applies away from a source that is being read, and refuses one that is half applied.
pub(super) fn hold_off(store: &Store, source: &Path) -> Result<Lock> {
    let folder = folder_of(store, source);
    let lock = Lock::shared(&folder.join("lock"))?;
    match Journal::left_in(&folder, source)?.map(|journal| journal.staging()) {
        Some(staging) if staging.exists() => Err(WorkspaceError::ApplyCutOff(staging)),
        _ => Ok(lock),
    }
}

impl Base {
    /// The same files, for an apply to another copy of the source.
    pub fn moved_to(&self, folder: &Path) -> Result<Self> {
        let source = folder.canonicalize();
        let source =
            source.map_err(|source| WorkspaceError::Source { path: folder.into(), source })?;
        Ok(Self::new(&self.store, self.id(), Record { source, ..self.record().clone() }))
    }

    /// Makes every change of `tree` in the source, or none. An apply that was cut off is undone
    /// first.
    pub fn apply(&self, tree: &ChangeSet) -> Result<Applied> {
        let (_lock, mut journal, applied) = self.begin_apply(tree)?;
        let outcome = (0..journal.len())
            .try_for_each(|step| journal.perform(step))
            .and_then(|()| journal.flush());
        if outcome.is_err() {
            journal.undo()?;
        }
        journal.close()?;
        outcome?;
        journal.remove_emptied_folders(&applied.changed);
        Ok(applied)
    }

    /// Plans and stages, so that only renames are left.
    pub(super) fn begin_apply(&self, tree: &ChangeSet) -> Result<(Lock, Journal, Applied)> {
        self.admit(tree)?;
        let folder = folder_of(&self.store, self.source());
        let lock = Lock::exclusive(&folder.join("lock"))?;
        let source = Folder::open(self.source())
            .map_err(|source| WorkspaceError::Source { path: self.source().into(), source })?;
        if let Some(mut cut_off) = Journal::left_in(&folder, self.source())? {
            cut_off.undo()?;
            cut_off.close()?;
        }
        let (steps, applied) = Plan { base: self, tree, source: &source }.steps()?;
        let journal = Journal::stage(&folder, self.source(), steps, &self.contents()?)?;
        Ok((lock, journal, applied))
    }
}

/// What the source has at a path.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum Found {
    Held(Change),
    Folder,
    Special,
}

const NOTHING: Found = Found::Held(Change::Deleted);

/// A path beyond a link or a file holds nothing.
fn look(root: &Folder, path: &Path) -> io::Result<Found> {
    let look = || {
        let (folder, name) = root.holder(path)?;
        let stat = folder.stat(name)?;
        Ok(match folder::kind(&stat) {
            FileType::Directory => Found::Folder,
            FileType::Symlink => Found::Held(Change::Link { target: folder.link(name)? }),
            FileType::RegularFile => {
                let blob = copy_and_digest(folder.file(name)?, io::sink())?;
                Found::Held(Change::File { blob, executable: folder::is_executable(stat.st_mode) })
            }
            _ => Found::Special,
        })
    };
    Ok(present(look())?.unwrap_or(NOTHING))
}

struct Plan<'a> {
    base: &'a Base,
    tree: &'a ChangeSet,
    source: &'a Folder,
}

impl Plan<'_> {
    fn steps(&self) -> Result<(Vec<Step>, Applied)> {
        let (mut steps, mut applied, mut conflicts) = (Vec::new(), Applied::default(), Vec::new());
        for (path, new) in self.tree.changes() {
            match self.step(path, new).doing("read", &self.base.source().join(path))? {
                Some(step) if step.is_done() => applied.already.push(path.to_owned()),
                Some(step) => {
                    applied.changed.push(path.to_owned());
                    steps.push(step);
                }
                None => conflicts.push(path.to_owned()),
            }
        }
        if !conflicts.is_empty() {
            return Err(WorkspaceError::Conflict { paths: conflicts });
        }
        // Deletions come first, since they may make way for the rest.
        steps.sort_by_key(|step| step.new != Change::Deleted);
        Ok((steps, applied))
    }

    /// `None` for a conflict.
    fn step(&self, path: &Path, new: &Change) -> io::Result<Option<Step>> {
        let (old, found) = (self.base.record().files.at(path), look(self.source, path)?);
        let (mut expected, mut new) = (old.clone(), new.clone());
        // The user's own `chmod` stays, unless the tree changes the mode too.
        if let (
            Found::Held(Change::File { executable: now, .. }),
            Change::File { executable: before, .. },
        ) = (&found, &mut expected)
            && let Change::File { executable: after, .. } = &mut new
        {
            *after = if before == after { *now } else { *after };
            *before = *now;
        }
        let fits = match &found {
            Found::Held(held) if *held == new => true,
            Found::Held(held) if new == Change::Deleted => *held == expected,
            Found::Held(held) => *held == expected && self.way_is_clear(path)?,
            Found::Folder if new == Change::Deleted => self.tree.0.under(path).nth(1).is_some(),
            Found::Folder => *old == Change::Deleted && self.will_be_empty(path)?,
            Found::Special => false,
        };
        Ok(fits.then(|| Step { path: path.into(), found, new }))
    }

    /// Whether all that leads to `path` is a real folder, or can become one.
    fn way_is_clear(&self, path: &Path) -> io::Result<bool> {
        for parent in paths::parents(path) {
            let clear = match self.tree.get(parent) {
                Some(change) => *change == Change::Deleted,
                None => matches!(look(self.source, parent)?, Found::Folder | NOTHING),
            };
            if !clear {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn will_be_empty(&self, folder: &Path) -> io::Result<bool> {
        holds_only(self.source, folder, &|path| self.tree.get(path) == Some(&Change::Deleted))
    }
}

/// Whether a folder holds, at any depth, nothing but folders and files that are `allowed`.
fn holds_only(root: &Folder, folder: &Path, allowed: &dyn Fn(&Path) -> bool) -> io::Result<bool> {
    for (name, kind) in root.folder(folder)?.names()? {
        let path = folder.join(name);
        if !(if kind.is_dir() { holds_only(root, &path, allowed)? } else { allowed(&path) }) {
            return Ok(false);
        }
    }
    Ok(true)
}
