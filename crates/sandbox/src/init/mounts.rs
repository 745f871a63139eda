//! Making mounts, and putting them in place.

use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
    fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};

use super::sys;

/// No devices and no set-id programs.
pub(super) const INERT: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(super) const READ_ONLY: MountAttrFlags = INERT.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

/// A copy of what is mounted at and below `path`, attached nowhere.
pub(super) fn clone_tree(
    path: impl AsRef<Path>,
    attributes: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, path.as_ref(), flags)?;
    sys::restrict_mount(tree.as_fd(), attributes, true, None)?;
    Ok(tree)
}

/// A new file system, attached nowhere. Each option is `name` or `name=value`.
pub(super) fn new_file_system(
    kind: &str,
    options: &[&str],
    attributes: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "source", kind)?;
    for option in options {
        match option.split_once('=') {
            Some((name, value)) => fsconfig_set_string(&context, name, value)?,
            None => fsconfig_set_flag(&context, *option)?,
        }
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

pub(super) fn empty_folder() -> io::Result<OwnedFd> {
    new_file_system("tmpfs", &["mode=755"], INERT)
}

/// Mounts `tree` at `path`, which is made if it is missing.
pub(super) fn attach(tree: &OwnedFd, path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    if !path.exists() {
        if FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
            fs::create_dir_all(path)?;
        } else {
            make_parents(path)?;
            fs::File::create_new(path)?;
        }
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(move_mount(tree, "", CWD, path, flags)?)
}

/// The folder `inside` of `root`, made if it is missing. A link on the way is refused: a command
/// may have left it, and the host's files are still in reach. Nothing may be running in `root`.
pub(super) fn plain_folder(root: &Path, inside: &Path) -> io::Result<PathBuf> {
    if inside.ancestors().any(|part| root.join(part).is_symlink()) {
        return Err(rustix::io::Errno::LOOP.into());
    }
    let folder = root.join(inside);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub(super) fn make_parents(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
