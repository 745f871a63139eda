//! Writing files into a folder that nobody else is using yet.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::base::Contents;
use super::error::{Doing, Result};
use super::folder::{Folder, hand_over, make_opaque, present, white_out};
use super::tree::Change;
use super::{paths, remove};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    /// A folder for the user.
    Checkout,
    /// The upper layer of a sandbox's overlay.
    Upper,
}

impl Target {
    /// The user's umask is for the user's files, and must not decide how a test ends.
    fn settle_mode(self, path: &Path, mode: u32) -> io::Result<()> {
        match self {
            Self::Checkout => Ok(()),
            Self::Upper => fs::set_permissions(path, Permissions::from_mode(mode & !0o022)),
        }
    }
}

/// Never writes through a link: whatever is in the way of a path is replaced. Files get the
/// present time, or a build tool would take its old output for new.
pub(super) struct Writer<'a> {
    root: &'a Path,
    target: Target,
    contents: &'a Contents,
    /// The last folder that was found to be one, like all above it.
    ready: PathBuf,
}

impl<'a> Writer<'a> {
    pub(super) fn new(root: &'a Path, target: Target, contents: &'a Contents) -> Self {
        Self { root, target, contents, ready: PathBuf::new() }
    }

    /// Writes a file or link. A deletion writes nothing.
    pub(super) fn put(&mut self, path: &Path, held: &Change) -> Result<()> {
        match held {
            Change::File { blob, executable } => {
                let mut content = self.contents.open(path, *blob)?;
                let mode = if *executable { 0o777 } else { 0o666 };
                let target = self.target;
                self.create(path, |to| {
                    let mut file =
                        File::options().write(true).create_new(true).mode(mode).open(to)?;
                    io::copy(&mut content, &mut file)?;
                    target.settle_mode(to, mode)
                })
            }
            Change::Link { target } => self.create(path, |to| symlink(target, to)),
            Change::Deleted => Ok(()),
        }
    }

    /// Hides all that the layers below have at `path`. False if the file system has no way to.
    pub(super) fn white_out(&mut self, path: &Path) -> Result<bool> {
        let to = self.clear(path)?;
        let is_opaque = |parent: &Path| {
            Folder::open(&self.root.join(parent))
                .and_then(|folder| folder.is_opaque())
                .is_ok_and(|is| is)
        };
        // Where nothing shows through, an overlay would list the whiteout itself.
        if paths::parents(path).any(is_opaque) {
            return Ok(true);
        }
        match white_out(&to).and_then(|()| hand_over(&to)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(false),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(false),
            marked => marked.map(|()| true).doing("write", &to),
        }
    }

    fn create(&mut self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let to = self.clear(path)?;
        make(&to).doing("write", &to)?;
        if self.target == Target::Checkout { Ok(()) } else { hand_over(&to).doing("write", &to) }
    }

    pub(super) fn clear(&mut self, path: &Path) -> Result<PathBuf> {
        self.folder(path.parent().unwrap_or(path))?;
        let to = self.root.join(path);
        if present(to.symlink_metadata()).doing("read", &to)?.is_some() {
            remove::all(&to)?;
        }
        Ok(to)
    }

    pub(super) fn folder(&mut self, path: &Path) -> Result<()> {
        if !self.ready.starts_with(path) {
            self.folder(paths::parents(path).next().unwrap_or(Path::new("")))?;
            let (found, target) = (self.root.join(path).symlink_metadata().ok(), self.target);
            if !found.as_ref().is_some_and(|found| found.is_dir()) {
                self.create(path, |to| {
                    fs::create_dir(to)?;
                    // What was there hid the layers below, and so must the folder.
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
