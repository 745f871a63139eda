//! Performs an apply as renames that can be undone, after an error or by the next process.
//!
//! New files wait in a staging folder inside the source, and the old ones are moved there. The
//! journal itself is in the state folder, where no patch can forge one.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use donegate_store::blobs;
use rustix::fs::{self as sys, AtFlags, Gid, Mode, RenameFlags, Stat, Uid};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::{Found, NOTHING, holds_only, inspect};
use crate::base::Contents;
use crate::change_set::Change;
use crate::disk::{self, Folder, PathMap, create_file, folder, paths, present, raw, remove};
use crate::error::{ApplyError, IoContext, Result, StorageError};

#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    #[serde(with = "raw")]
    pub(super) path: PathBuf,
    pub(super) found: Found,
    pub(super) new: Change,
}

impl Step {
    pub(super) fn is_done(&self) -> bool {
        match &self.found {
            Found::Held(held) => *held == self.new,
            _ => self.new == Change::Deleted,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Entries {
    staging: String,
    /// Empty while there is nothing to undo.
    steps: Vec<Step>,
    new_folders: PathMap<()>,
}

pub(crate) struct Journal {
    file: PathBuf,
    source: PathBuf,
    root: Folder,
    entries: Entries,
}

impl Journal {
    fn new(folder: &Path, source: &Path, entries: Entries) -> Result<Self> {
        let root = Folder::open(source).doing("open", source)?;
        Ok(Self { file: folder.join("journal"), source: source.into(), root, entries })
    }

    pub(super) fn left_in(folder: &Path, source: &Path) -> Result<Option<Self>> {
        let entries = disk::load(&folder.join("journal"))?;
        entries.map(|entries| Self::new(folder, source, entries)).transpose()
    }

    pub(super) fn stage(
        folder: &Path,
        source: &Path,
        steps: Vec<Step>,
        contents: &Contents,
    ) -> Result<Self> {
        let staging = format!(".donegate-apply-{}", disk::random_name());
        let mut journal = Self::new(folder, source, Entries { staging, ..Entries::default() })?;
        if steps.is_empty() {
            return Ok(journal);
        }
        journal.save()?;
        match journal.fill(steps, contents) {
            Ok(()) => Ok(journal),
            Err(error) => journal.close().and(Err(error)),
        }
    }

    fn fill(&mut self, steps: Vec<Step>, contents: &Contents) -> Result<()> {
        let staging = self.staging();
        fs::create_dir(&staging).doing("write to", &self.source)?;
        let mut unsynced = vec![self.source.clone(), staging.clone()];
        for (index, step) in steps.iter().enumerate() {
            let to = self.source.join(self.slot("new", index));
            let shown = self.source.join(&step.path);
            match &step.new {
                Change::File { blob, executable } => {
                    let content = contents.open(&step.path, *blob)?;
                    self.write(&to, content, *executable, &step.path).doing("write", &shown)?;
                    unsynced.push(to);
                }
                Change::Link { target } => symlink(target, &to).doing("write", &shown)?,
                Change::Deleted => continue,
            }
            self.give_like(&self.slot("new", index), &step.path).doing("write", &step.path)?;
            let missing =
                paths::parents(&step.path).filter(|parent| self.root.folder(parent).is_err());
            self.entries.new_folders.extend(missing.map(|parent| (parent.into(), ())));
        }
        blobs::sync(&staging, unsynced.iter()).doing("flush", &staging)?;
        self.entries.steps = steps;
        self.save()
    }

    /// A file that replaces another keeps its permissions, except for the executable bit.
    fn write(&self, to: &Path, mut content: File, executable: bool, path: &Path) -> io::Result<()> {
        let mut file = create_file(to, executable)?;
        if let Some(old) = self.stat(path).filter(|old| folder::kind(old).is_file()) {
            let old = old.st_mode & 0o777;
            let mode = match (folder::is_executable(old), executable) {
                (false, true) => old | 0o100 | (old & 0o044) >> 2,
                (true, false) => old & !0o111,
                _ => old,
            };
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        io::copy(&mut content, &mut file).map(drop)
    }

    fn stat(&self, path: &Path) -> Option<Stat> {
        self.root.holder(path).and_then(|(folder, name)| folder.stat(name)).ok()
    }

    /// Gives `made` the owner of `like` or of its nearest existing parent, where permitted.
    fn give_like(&self, made: &Path, like: &Path) -> io::Result<()> {
        let model = like.ancestors().find_map(|path| self.stat(path));
        let model = model.map_or_else(|| sys::fstat(&self.root), Ok)?;
        let user = rustix::process::geteuid().is_root().then(|| Uid::from_raw(model.st_uid));
        let (folder, name) = self.root.holder(made)?;
        let group = Some(Gid::from_raw(model.st_gid));
        match sys::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(()) | Err(Errno::PERM | Errno::INVAL | Errno::NOTSUP) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn save(&self) -> Result<()> {
        disk::save(&self.file, &self.entries)
    }

    /// No two applies have the same.
    pub(super) fn name(&self) -> &str {
        &self.entries.staging
    }

    pub(super) fn staging(&self) -> PathBuf {
        self.source.join(&self.entries.staging)
    }

    fn slot(&self, side: &str, index: usize) -> PathBuf {
        Path::new(&self.entries.staging).join(format!("{side}-{index}"))
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.steps.len()
    }

    pub(crate) fn perform(&self, index: usize) -> Result<(), ApplyError> {
        let Step { path, found, new } = &self.entries.steps[index];
        let old = self.slot("old", index);
        let perform = || {
            if *found != NOTHING {
                self.rename(path, &old)?;
                // Checking the old file after the move, not before, leaves no race with an edit.
                let moved = inspect(&self.root, &old)?;
                if moved != *found
                    || (moved == Found::Folder && !holds_only(&self.root, &old, &|_| false)?)
                {
                    return Err(Errno::EXIST.into());
                }
            }
            if *new != Change::Deleted {
                self.make_folders(path)?;
                self.rename(&self.slot("new", index), path)?;
            }
            Ok(())
        };
        match present(perform()) {
            Ok(Some(())) => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(StorageError::io("change", &self.source.join(path), error).into())
            }
            _ => Err(ApplyError::Conflict { paths: vec![path.clone()] }),
        }
    }

    fn make_folders(&self, path: &Path) -> io::Result<()> {
        let missing: Vec<&Path> =
            paths::parents(path).take_while(|parent| self.stat(parent).is_none()).collect();
        for parent in missing.into_iter().rev() {
            let (folder, name) = self.root.holder(parent)?;
            sys::mkdirat(folder, name, Mode::from_raw_mode(0o777))?;
            self.give_like(parent, parent.parent().unwrap_or(parent))?;
        }
        Ok(())
    }

    /// Follows no symlink, and fails if `to` exists.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((from_folder, from), (to_folder, to)) =
            (self.root.holder(from)?, self.root.holder(to)?);
        match sys::renameat_with(&from_folder, from, &to_folder, to, RenameFlags::NOREPLACE) {
            // Network file systems do not support `RENAME_NOREPLACE`.
            Err(Errno::INVAL) if to_folder.stat(to).is_ok() => Err(Errno::EXIST.into()),
            Err(Errno::INVAL) => Ok(sys::renameat(&from_folder, from, &to_folder, to)?),
            renamed => Ok(renamed?),
        }
    }

    /// Rolls back the steps so far. A path that the user has edited since is left alone.
    pub(super) fn undo(&self) -> Result<()> {
        if !self.staging().exists() {
            return Ok(());
        }
        let steps = || self.entries.steps.iter().enumerate();
        for (index, Step { path, new, .. }) in steps().filter(|it| it.1.new != Change::Deleted) {
            let slot = self.slot("new", index);
            if self.stat(&slot).is_none()
                && inspect(&self.root, path).doing("read", path)? == Found::Held(new.clone())
            {
                self.rename(path, &slot).doing("take back", &self.source.join(path))?;
            }
        }
        self.entries.new_folders.keys().rev().for_each(|folder| drop(self.remove_if_empty(folder)));
        for (index, Step { path, .. }) in steps().rev() {
            let old = self.slot("old", index);
            if self.stat(&old).is_some() && self.stat(path).is_none() {
                let restored = self.make_folders(path).and_then(|()| self.rename(&old, path));
                restored.doing("restore", &self.source.join(path))?;
            }
        }
        self.flush()
    }

    pub(super) fn flush(&self) -> Result<()> {
        let touched: BTreeSet<&Path> =
            self.entries.steps.iter().flat_map(|step| step.path.ancestors().skip(1)).collect();
        let folders = touched.iter().filter(|path| self.root.folder(path).is_ok());
        let folders = Vec::from_iter(folders.map(|path| self.source.join(path)));
        blobs::sync(&self.source, folders.iter()).doing("flush", &self.source)
    }

    /// Makes the present state final, and removes the staging folder and the journal.
    pub(super) fn close(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.entries.steps).is_empty() {
            self.save()?;
        }
        remove::all(&self.staging())?;
        present(fs::remove_file(&self.file)).map(drop).doing("remove", &self.file)
    }

    fn remove_if_empty(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.root.holder(path)?;
        Ok(sys::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
    }

    /// Git does the same, since a patch cannot describe an empty folder.
    pub(super) fn remove_emptied_folders(&self) {
        for Step { path, .. } in &self.entries.steps {
            let _ = paths::parents(path).try_for_each(|parent| self.remove_if_empty(parent));
        }
    }
}
