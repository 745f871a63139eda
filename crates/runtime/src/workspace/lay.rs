//! Writing files into a folder that nobody else is using yet.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::base::Contents;
use super::error::{Doing, Result};
use super::folder::{hand_over, present, white_out};
use super::tree::Change;
use super::{paths, store};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    /// A folder for the user.
    Checkout,
    /// The upper layer of a sandbox's overlay.
    Upper,
    /// A sandbox's plain copy of its base.
    Copy,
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
                self.create(path, |to| {
                    let mut file =
                        File::options().write(true).create_new(true).mode(mode).open(to)?;
                    io::copy(&mut content, &mut file).map(drop)
                })
            }
            Change::Link { target } => self.create(path, |to| symlink(target, to)),
            Change::Deleted => Ok(()),
        }
    }

    /// Takes a file, or a folder with all that it holds, out of the sandbox's view.
    pub(super) fn delete(&mut self, path: &Path) -> Result<()> {
        match self.target {
            Target::Upper => self.create(path, white_out),
            Target::Checkout | Target::Copy => self.clear(path).map(drop),
        }
    }

    fn create(&mut self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let to = self.clear(path)?;
        make(&to).doing("write", &to)?;
        if self.target == Target::Checkout { Ok(()) } else { hand_over(&to).doing("write", &to) }
    }

    fn clear(&mut self, path: &Path) -> Result<PathBuf> {
        self.folder(path.parent().unwrap_or(path))?;
        let to = self.root.join(path);
        match present(to.symlink_metadata()).doing("read", &to)? {
            Some(found) if found.is_dir() => store::remove(&to)?,
            Some(_) => fs::remove_file(&to).doing("remove", &to)?,
            None => {}
        }
        Ok(to)
    }

    pub(super) fn folder(&mut self, path: &Path) -> Result<()> {
        if !self.ready.starts_with(path) {
            self.folder(paths::parents(path).next().unwrap_or(Path::new("")))?;
            if !self.root.join(path).symlink_metadata().is_ok_and(|found| found.is_dir()) {
                self.create(path, |to| fs::create_dir(to))?;
            }
        }
        self.ready = path.into();
        Ok(())
    }
}
