//! Flattening layers into plain files, for machines that allow no overlay.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use crate::owner;
use crate::protocol::Plan;

/// Makes `copy` in the scratch folder, from the host's side. Returns the disk space that it took.
pub(super) fn on_the_host(plan: &Plan) -> io::Result<u64> {
    let (upper, copy) = (plan.scratch.join("upper"), plan.scratch.join("copy"));
    fs::create_dir_all(&upper)?;
    fs::create_dir(&copy)?;
    let layers = plan.lower.iter().rev().map(|layer| &**layer).chain([upper.as_path()]);
    let bytes = layers.map(|layer| apply_layer(layer, &copy)).sum::<io::Result<u64>>()?;
    chown_to_owner(&copy)?;
    Ok(bytes)
}

/// When the harness is root, gives a file or a whole folder to the sandbox's user.
pub(super) fn chown_to_owner(path: &Path) -> io::Result<()> {
    let Some((uid, gid)) = owner() else { return Ok(()) };
    std::os::unix::fs::lchown(path, Some(uid), Some(gid))?;
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| chown_to_owner(&entry?.path()))?;
    }
    Ok(())
}

/// Lays `layer` over the folder `copy`, as an overlay would. Returns the disk space that it took.
pub(super) fn apply_layer(layer: &Path, copy: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(layer)? {
        let entry = entry?;
        let (from, to, status) = (entry.path(), copy.join(entry.file_name()), entry.metadata()?);
        let merges = status.is_dir()
            && !is_opaque(&from)
            && to.symlink_metadata().is_ok_and(|to| to.is_dir());
        if !merges {
            remove(&to)?;
        }
        if status.is_dir() {
            fs::create_dir_all(&to)?;
            bytes += apply_layer(&from, &to)?;
            fs::set_permissions(&to, status.permissions())?;
        } else if status.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, &to)?;
        } else if status.is_file() {
            fs::copy(&from, &to)?;
        } else if status.file_type().is_fifo() {
            rustix::fs::mkfifoat(CWD, &to, status.mode().into())?;
        } else {
            // A whiteout, whose file was removed above.
            continue;
        }
        keep_times(&to, &status)?;
        bytes += status.blocks() * 512;
    }
    Ok(bytes)
}

fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

/// Removes whatever is at `path`, without following a link.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match path.symlink_metadata() {
        Ok(status) if status.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Copies the modification time, from which build tools decide what is stale.
pub(super) fn keep_times(path: &Path, original: &Metadata) -> io::Result<()> {
    let time = Timespec { tv_sec: original.mtime(), tv_nsec: original.mtime_nsec() };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
