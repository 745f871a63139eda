//! Writes a base's files into a folder that nobody else is using yet.

use std::fs::{self, Permissions};
use std::io;
use std::io::ErrorKind::{PermissionDenied, Unsupported};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{Base, Contents};
use crate::change_set::{Change, ChangeSet};
use crate::disk::{Folder, create_file, hand_over, make_opaque, paths, present, remove, white_out};
use crate::error::{CheckoutError, IoContext, Result};

impl Base {
    /// Writes the files that count, with `changes` applied, into a new or empty folder.
    pub fn checkout(&self, changes: &ChangeSet, to: &Path) -> Result<(), CheckoutError> {
        changes.check_paths()?;
        if to.is_file() {
            return Err(CheckoutError::NotEmpty(to.into()));
        }
        fs::create_dir_all(to).doing("create", to)?;
        if fs::read_dir(to).doing("list", to)?.next().is_some() {
            return Err(CheckoutError::NotEmpty(to.into()));
        }
        let contents = self.contents()?;
        let mut writer = Writer::new(to, Target::Checkout, &contents);
        let kept = self.record().files.iter().filter(|(path, _)| changes.get(path).is_none());
        let mut all = kept.chain(changes.0.iter());
        // A partial checkout would look complete, and would block a retry.
        let written = all.clone().try_for_each(|(path, held)| writer.put(path, held));
        if written.is_err() {
            let tops = all.by_ref().filter_map(|(path, _)| path.iter().next());
            tops.for_each(|top| drop(remove::all(&to.join(top))));
        }
        Ok(written?)
    }

    /// As [`Base::checkout`], for some of the files.
    pub fn write_only(
        &self,
        changes: &ChangeSet,
        paths: &[PathBuf],
        to: &Path,
    ) -> Result<(), CheckoutError> {
        self.admit(changes)?;
        fs::create_dir_all(to).doing("create", to)?;
        let contents = self.contents()?;
        let mut writer = Writer::new(to, Target::Checkout, &contents);
        let files = &self.record().files;
        Ok(paths.iter().try_for_each(|path| writer.put(path, changes.over(files, path)))?)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    Checkout,
    /// The upper layer of a sandbox's overlay.
    Upper,
}

impl Target {
    /// Files in a sandbox get fixed modes, so that the user's umask cannot change a test's result.
    fn settle_mode(self, path: &Path, mode: u32) -> io::Result<()> {
        match self {
            Self::Checkout => Ok(()),
            Self::Upper => fs::set_permissions(path, Permissions::from_mode(mode & !0o022)),
        }
    }
}

/// Never writes through a link: whatever is in the way of a path is replaced. Files get the
/// present time, or a build tool would take its old output for new.
pub(crate) struct Writer<'a> {
    root: &'a Path,
    target: Target,
    contents: &'a Contents,
    /// The last folder that was found to be one, like all above it.
    ready: PathBuf,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(root: &'a Path, target: Target, contents: &'a Contents) -> Self {
        Self { root, target, contents, ready: PathBuf::new() }
    }

    /// Writes a file or link. A deletion writes nothing.
    pub(crate) fn put(&mut self, path: &Path, held: &Change) -> Result<()> {
        match held {
            Change::File { blob, executable } => {
                let mut content = self.contents.open(path, *blob)?;
                let mode = if *executable { 0o777 } else { 0o666 };
                let target = self.target;
                self.create(path, |to| {
                    io::copy(&mut content, &mut create_file(to, *executable)?)?;
                    target.settle_mode(to, mode)
                })
            }
            Change::Link { target } => self.create(path, |to| symlink(target, to)),
            Change::Deleted => Ok(()),
        }
    }

    /// Hides `path` in the lower layers. False if the file system does not support whiteouts.
    pub(crate) fn white_out(&mut self, path: &Path) -> Result<bool> {
        let to = self.clear(path)?;
        let is_opaque = |parent: &Path| {
            Folder::open(&self.root.join(parent)).and_then(|it| it.is_opaque()).unwrap_or(false)
        };
        // Inside an opaque folder, overlayfs would list the whiteout as a file.
        if paths::parents(path).any(is_opaque) {
            return Ok(true);
        }
        match white_out(&to).and_then(|()| hand_over(&to)) {
            Err(error) if matches!(error.kind(), PermissionDenied | Unsupported) => Ok(false),
            marked => marked.map(|()| true).doing("write", &to),
        }
    }

    fn create(&mut self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let to = self.clear(path)?;
        make(&to).doing("write", &to)?;
        if self.target == Target::Checkout { Ok(()) } else { hand_over(&to).doing("write", &to) }
    }

    pub(crate) fn clear(&mut self, path: &Path) -> Result<PathBuf> {
        self.folder(path.parent().unwrap_or(path))?;
        let to = self.root.join(path);
        if present(to.symlink_metadata()).doing("read", &to)?.is_some() {
            remove::all(&to)?;
        }
        Ok(to)
    }

    pub(crate) fn folder(&mut self, path: &Path) -> Result<()> {
        if !self.ready.starts_with(path) {
            self.folder(paths::parents(path).next().unwrap_or(Path::new("")))?;
            let (found, target) = (self.root.join(path).symlink_metadata().ok(), self.target);
            if !found.as_ref().is_some_and(|found| found.is_dir()) {
                self.create(path, |to| {
                    fs::create_dir(to)?;
                    // The entry that was here hid the lower layers, so the new folder must too.
                    if found.is_some() && target == Target::Upper {
                        make_opaque(to)?;
                    }
                    target.settle_mode(to, 0o777)
                })?;
            }
        }
        self.ready = path.into();
        Ok(())
    }
}
