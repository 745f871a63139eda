//! Creating files and folders, and making them durable.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::folder::SECOND;
use super::{hand_over, remove};
use crate::error::{IoContext, Result};

/// A temporary folder, removed on drop.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn within(parent: &Path) -> Result<Self> {
        let path = parent.join(random_name());
        make_private(parent)?;
        fs::create_dir(&path).doing("create", &path)?;
        Ok(Self(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn keep(mut self) -> PathBuf {
        std::mem::take(&mut self.0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is left for gc.
        if !self.0.as_os_str().is_empty() {
            let _ = remove::all(&self.0);
        }
    }
}

pub(crate) fn random_name() -> String {
    // A seeded generator may repeat across processes; the standard hasher's keys do not.
    format!("{:016x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0))
}

/// Copies of a user's files keep their modes, so the folders above must keep others out.
pub(crate) fn make_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).doing("flush", path)
}

pub(crate) fn sync_disk(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).doing("flush", path)
}

/// Renames a finished draft into place, and makes the new name durable.
pub(crate) fn publish(draft: &Path, to: &Path) -> Result<()> {
    let parent = to.parent().unwrap_or(to);
    make_private(parent)?;
    fs::rename(draft, to).doing("publish", draft)?;
    sync_folder(parent)
}

pub(crate) fn create_file(path: &Path, executable: bool) -> io::Result<File> {
    let mode = if executable { 0o777 } else { 0o666 };
    File::options().write(true).create_new(true).mode(mode).open(path)
}

pub(crate) fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    hand_over(path)
}

/// A new file that its owner can read, whatever `mode` says.
pub(crate) fn write_readable(path: &Path, mut content: impl io::Read, mode: u32) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    io::copy(&mut content, &mut file)?;
    file.set_permissions(Permissions::from_mode(mode | 0o400))
}

pub(crate) fn set_modified(path: &Path, nanoseconds: i64) -> io::Result<()> {
    Ok(rustix::fs::utimensat(CWD, path, &timestamps(nanoseconds), AtFlags::SYMLINK_NOFOLLOW)?)
}

pub(super) fn timestamps(nanoseconds: i64) -> Timestamps {
    let time = Timespec {
        tv_sec: nanoseconds.div_euclid(SECOND),
        tv_nsec: nanoseconds.rem_euclid(SECOND),
    };
    Timestamps { last_access: time, last_modification: time }
}
