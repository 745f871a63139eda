//! Applies a change set to the source. This is the only place where donegate writes there.

mod journal;
mod losses;
mod markers;
mod merge;
mod renames;
mod turn;

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::digest_of;
use rustix::fs::FileType;

use crate::base::Base;
use crate::change_set::{Change, ChangeSet};
use crate::disk::{Folder, Lock, folder, paths, present};
use crate::error::{ApplyError, CaptureError, IoContext, Result};
use crate::store::LocalStore;
use journal::{Journal, Step};
pub use merge::Merged;
pub use turn::Turn;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    pub changed: Vec<PathBuf>,
    /// The paths that held the change already.
    pub already: Vec<PathBuf>,
}

fn folder_of(store: &LocalStore, source: &Path) -> PathBuf {
    store.root.join("applies").join(Digest::of(paths::bytes(source)).to_string())
}

/// Blocks applies while the source is read. Fails if an earlier apply was left half done.
pub(crate) fn block_applies(store: &LocalStore, source: &Path) -> Result<Lock, CaptureError> {
    let folder = folder_of(store, source);
    let lock = Lock::shared(&folder.join("lock"))?;
    match Journal::left_in(&folder, source)?.map(|journal| journal.staging()) {
        Some(staging) if staging.exists() => Err(CaptureError::ApplyCutOff(staging)),
        _ => Ok(lock),
    }
}

impl Base {
    /// Makes all of `changes` in the source, or none. An interrupted apply is undone first.
    pub fn apply(&self, changes: &ChangeSet) -> Result<Applied, ApplyError> {
        self.land(changes, None, &|| {})
    }

    /// As [`Base::apply`]. With a `note`, it leaves a receipt for the source's [`Turn`], which the
    /// caller holds. `between` is called before and after each step that a crash could part.
    pub fn land(
        &self,
        changes: &ChangeSet,
        note: Option<&str>,
        between: &dyn Fn(),
    ) -> Result<Applied, ApplyError> {
        let (_lock, mut journal, applied) = self.begin_apply(changes)?;
        let perform = || -> Result<(), ApplyError> {
            for step in 0..journal.len() {
                between();
                journal.perform(step)?;
            }
            journal.flush()?;
            between();
            let folder = folder_of(&self.store, self.source());
            Ok(note.map_or(Ok(()), |note| turn::save_receipt(&folder, &journal, note))?)
        };
        let outcome = perform();
        between();
        match outcome.is_ok() {
            true => journal.remove_emptied_folders(),
            false => journal.undo()?,
        }
        journal.close()?;
        outcome.map(|()| applied)
    }

    /// Plans and stages, so that only renames are left.
    pub(crate) fn begin_apply(
        &self,
        changes: &ChangeSet,
    ) -> Result<(Lock, Journal, Applied), ApplyError> {
        self.admit(changes)?;
        let folder = folder_of(&self.store, self.source());
        let lock = Lock::exclusive(&folder.join("lock"))?;
        let source = Folder::open(self.source())
            .map_err(|source| ApplyError::Source { path: self.source().into(), source })?;
        turn::settle_unfinished(&folder, self.source())?;
        let (steps, applied) = Plan { base: self, changes, source: &source }.steps()?;
        let journal = Journal::stage(&folder, self.source(), steps, &self.contents()?)?;
        Ok((lock, journal, applied))
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Found {
    Held(Change),
    Folder,
    Special,
}

const NOTHING: Found = Found::Held(Change::Deleted);

/// A path below a symlink or a file counts as absent.
fn inspect(root: &Folder, path: &Path) -> io::Result<Found> {
    let inspect = || {
        let (folder, name) = root.holder(path)?;
        let stat = folder.stat(name)?;
        Ok(match folder::kind(&stat) {
            FileType::Directory => Found::Folder,
            FileType::Symlink => Found::Held(Change::Link { target: folder.link(name)? }),
            FileType::RegularFile => {
                let blob = digest_of(folder.file(name)?)?;
                Found::Held(Change::File { blob, executable: folder::is_executable(stat.st_mode) })
            }
            _ => Found::Special,
        })
    };
    Ok(present(inspect())?.unwrap_or(NOTHING))
}

struct Plan<'a> {
    base: &'a Base,
    changes: &'a ChangeSet,
    source: &'a Folder,
}

impl Plan<'_> {
    fn steps(&self) -> Result<(Vec<Step>, Applied), ApplyError> {
        let (mut steps, mut applied, mut conflicts) = (Vec::new(), Applied::default(), Vec::new());
        for (path, new) in self.changes.0.iter() {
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
            return Err(ApplyError::Conflict { paths: conflicts });
        }
        // Deletions come first, since they may make way for the rest.
        steps.sort_by_key(|step| step.new != Change::Deleted);
        Ok((steps, applied))
    }

    /// `None` for a conflict.
    fn step(&self, path: &Path, new: &Change) -> io::Result<Option<Step>> {
        let (old, found) = (self.base.record().files.at(path), inspect(self.source, path)?);
        let (mut expected, mut new) = (old.clone(), new.clone());
        // The user's own `chmod` stays, unless the change set alters the mode too.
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
            Found::Folder if new == Change::Deleted => self.changes.0.under(path).nth(1).is_some(),
            Found::Folder => *old == Change::Deleted && self.will_be_empty(path)?,
            Found::Special => false,
        };
        Ok(fits.then(|| Step { path: path.into(), found, new }))
    }

    /// Whether every parent of `path` is a real folder, or can become one.
    fn way_is_clear(&self, path: &Path) -> io::Result<bool> {
        for parent in paths::parents(path) {
            let clear = match self.changes.get(parent) {
                Some(change) => *change == Change::Deleted,
                None => matches!(inspect(self.source, parent)?, Found::Folder | NOTHING),
            };
            if !clear {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn will_be_empty(&self, folder: &Path) -> io::Result<bool> {
        holds_only(self.source, folder, &|path| self.changes.get(path) == Some(&Change::Deleted))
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
