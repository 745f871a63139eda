//! Building the file system that commands see.
//!
//! Every mount is first made detached, in a staging folder. Mounts are attached only after the
//! host's file system is gone, so that no link in a layer can redirect one to the host.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::mount::{MountAttrFlags, MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::process::{chdir, fchdir, pivot_root};

use super::host_mounts::HostMounts;
use super::layers::{self, WorkspaceKind};
use super::mounts::{
    INERT, READ_ONLY, attach, clone_tree, empty_folder, make_parents, new_file_system, plain_folder,
};
use super::sys;
use crate::links;
use crate::protocol::{Mount, Plan, Step, StepError};

/// Where the workspace lies in the staging folder, if a part of it is mounted elsewhere too.
const STAGED: &str = "workspace";

pub(super) fn build(plan: &Plan, mut mounts: HostMounts) -> Result<WorkspaceKind, StepError> {
    enter_stage(plan, &mut mounts).step("mount a file system")?;
    let (mut workspace, kind) = layers::workspace(plan, &mut mounts).step("build the workspace")?;
    if plan.mounts.iter().any(|(_, mount)| matches!(mount, Mount::Around(_))) {
        // Only an attached mount can be cloned.
        let again = attach(&workspace, STAGED).and_then(|()| clone_tree(STAGED, INERT));
        workspace = again.step("build the workspace")?;
    }
    let mut staged = Vec::new();
    let earlier = layers::earlier_caches(plan, &mut mounts).step("mount earlier downloads")?;
    for (path, mount) in &plan.mounts {
        let tree = stage(plan, path, mount, &earlier, &mut mounts, &workspace);
        staged.push(tree.step(format_args!("mount {}", path.display()))?);
    }
    let root = pivot_to_empty_root().step("change the root folder")?;

    // These stay writable until the mount points below them exist.
    let mut to_seal = vec![root];
    for ((path, mount), tree) in plan.mounts.iter().zip(staged) {
        place(path, mount, tree.as_ref()).step(format_args!("mount {}", path.display()))?;
        to_seal.extend(tree.filter(|_| matches!(mount, Mount::Mask { .. })));
    }
    // A microVM learns that a mount is read-only only by writing, and goes by the mode until then.
    rustix::fs::chmod("/", 0o555.into()).step("make the root read-only")?;
    for tree in to_seal {
        sys::restrict_mount(tree.as_fd(), READ_ONLY, false, None)
            .step("make the root read-only")?;
    }
    let in_workspace = plan.read_only.iter().map(|path| plan.workspace.join(&**path));
    for path in in_workspace.chain(["/proc/sys".into()]) {
        make_read_only(&path).step(format_args!("make {} read-only", path.display()))?;
    }
    Ok(kind)
}

fn enter_stage(plan: &Plan, mounts: &mut HostMounts) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let stage = empty_folder()?;
    // Any folder would do, since the host's mounts are cloned already. This one always exists.
    attach(&stage, "/dev")?;
    fchdir(&stage)?;
    File::create("empty")?;
    attach(&mounts.take(&plan.scratch)?, "scratch")
}

fn stage(
    plan: &Plan,
    path: &Path,
    mount: &Mount,
    earlier: &[String],
    mounts: &mut HostMounts,
    workspace: &OwnedFd,
) -> io::Result<Option<OwnedFd>> {
    let tree = match mount {
        Mount::Link(_) | Mount::File(_) => return Ok(None),
        Mount::System | Mount::Shown | Mount::Device => mounts.take(path),
        Mount::Cache => layers::cache(&mounts.take(path)?, path, earlier),
        Mount::Workspace => workspace.try_clone(),
        Mount::Scratch(name) => layers::scratch(name, earlier),
        Mount::Around(from) => clone_tree(plain_folder(Path::new(STAGED), from)?, INERT),
        Mount::Mask { folder: true } => empty_folder(),
        Mount::Mask { folder: false } => clone_tree("empty", READ_ONLY),
        Mount::Proc | Mount::Terminals | Mount::SharedMemory => {
            return of_the_kernel(plan, mount).transpose();
        }
    };
    tree.map(Some)
}

/// A new file system for the mount, if it is one that the running kernel provides.
pub(super) fn of_the_kernel(plan: &Plan, mount: &Mount) -> Option<io::Result<OwnedFd>> {
    let no_programs = INERT | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    Some(match mount {
        Mount::Proc => new_file_system("proc", &[], no_programs),
        Mount::Terminals => {
            let with_devices = no_programs - MountAttrFlags::MOUNT_ATTR_NODEV;
            new_file_system("devpts", &["ptmxmode=666", "mode=620", "max=256"], with_devices)
        }
        Mount::SharedMemory => {
            // Half the memory limit, so that a full `/dev/shm` leaves enough to run `rm`.
            let size = format!("size={}", (plan.limits.memory / 2).max(1));
            new_file_system("tmpfs", &["mode=1777", "nr_inodes=65536", &size], INERT)
        }
        _ => return None,
    })
}

/// Makes an empty folder the root, and returns it.
fn pivot_to_empty_root() -> io::Result<OwnedFd> {
    let root = empty_folder()?;
    attach(&root, "root")?;
    fchdir(&root)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    chdir("/")?;
    Ok(root)
}

fn place(path: &Path, mount: &Mount, tree: Option<&OwnedFd>) -> io::Result<()> {
    if let Some(tree) = tree {
        return attach(tree, path);
    }
    make_parents(path)?;
    match mount {
        Mount::Link(target) => std::os::unix::fs::symlink(&**target, path),
        Mount::File(text) => fs::write(path, text),
        _ => Ok(()),
    }
}

/// A path that is missing, or reached through a link, is left as it is: the mount would land on
/// something that was not meant.
fn make_read_only(path: &Path) -> io::Result<()> {
    if path.exists() && links::follow(path)?.links.is_empty() {
        attach(&clone_tree(path, READ_ONLY)?, path)?;
    }
    Ok(())
}
