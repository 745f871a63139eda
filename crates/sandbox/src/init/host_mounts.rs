//! Clones the host's mounts, before the sandbox loses the right to reach them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::mount::MountAttrFlags;
use rustix::process::{Signal, WaitOptions, kill_process, waitpid};

use super::mounts::{INERT, READ_ONLY, clone_tree};
use super::{supervisor, sys};
use crate::protocol::{Mount, Plan, Step, StepError};

/// Copies of host mounts that are attached nowhere yet, by host path.
#[derive(Default)]
pub(super) struct HostMounts(HashMap<PathBuf, Vec<OwnedFd>>);

struct Wanted<'a> {
    path: &'a Path,
    attributes: MountAttrFlags,
    /// Whether the mount is idmapped, so that the sandbox's user has the rights of its owner.
    as_owner: bool,
}

fn wanted(plan: &Plan) -> impl Iterator<Item = Wanted<'_>> {
    let mounts = plan.mounts.iter().filter_map(|(path, mount)| {
        let (attributes, as_owner) = match mount {
            Mount::System => (READ_ONLY, false),
            Mount::Shown | Mount::Cache => (READ_ONLY, true),
            Mount::Device => (READ_ONLY - MountAttrFlags::MOUNT_ATTR_NODEV, false),
            _ => return None,
        };
        Some(Wanted { path, attributes, as_owner })
    });
    let lower = plan.lower.iter().chain(&plan.cache_layers).map(|path| Wanted {
        path,
        attributes: READ_ONLY,
        as_owner: false,
    });
    mounts.chain(lower).chain([Wanted { path: &plan.scratch, attributes: INERT, as_owner: false }])
}

impl HostMounts {
    /// Root clones mounts in the host's namespace, the only place where it can idmap them and enter
    /// other users' folders. That may fail, as in a container, and PID 1 then clones the rest.
    pub(super) fn open_as_host(plan: &Plan, owner: Option<(u32, u32)>) -> Self {
        let mut mounts = Self::default();
        let Some(owner) = owner else { return mounts };
        let mut idmaps = HashMap::new();
        for Wanted { path, attributes, as_owner } in wanted(plan) {
            let Ok(tree) = clone_tree(path, attributes) else { continue };
            if as_owner {
                // Not every file system supports idmaps. The sandbox then has only the rights of
                // "others".
                let _ = translate_owner(&tree, owner, &mut idmaps);
            }
            mounts.0.entry(path.to_owned()).or_default().push(tree);
        }
        mounts
    }

    pub(super) fn open_the_rest(&mut self, plan: &Plan) -> Result<(), StepError> {
        let missing: Vec<_> = wanted(plan).filter(|tree| !self.0.contains_key(tree.path)).collect();
        for Wanted { path, attributes, .. } in missing {
            let tree =
                clone_tree(path, attributes).step(format_args!("show {}", path.display()))?;
            self.0.entry(path.to_owned()).or_default().push(tree);
        }
        Ok(())
    }

    pub(super) fn take(&mut self, path: &Path) -> io::Result<OwnedFd> {
        self.0.get_mut(path).and_then(Vec::pop).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

fn translate_owner(
    tree: &OwnedFd,
    to: (u32, u32),
    idmaps: &mut HashMap<(u32, u32), File>,
) -> io::Result<()> {
    let status = rustix::fs::fstat(tree)?;
    let idmap = match idmaps.entry((status.st_uid, status.st_gid)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let idmap = user_namespace(*new.key(), to)?;
            new.insert(idmap)
        }
    };
    sys::restrict_mount(tree.as_fd(), READ_ONLY, true, Some(idmap.as_fd()))
}

/// An idmap can only be given as a user namespace, and creating one takes a process.
fn user_namespace(from: (u32, u32), to: (u32, u32)) -> io::Result<File> {
    let (mut parent_gone, parent_lives) = io::pipe()?;
    // SAFETY: the supervisor clones mounts before it starts any thread.
    let Some(child) = (unsafe { sys::fork_into(libc::CLONE_NEWUSER) })? else {
        drop(parent_lives);
        sys::exit(io::Read::read(&mut parent_gone, &mut [0]).is_ok());
    };
    let namespace = supervisor::map_user(child, from, to)
        .and_then(|()| File::open(format!("/proc/{child}/ns/user")));
    kill_process(child, Signal::KILL)?;
    waitpid(Some(child), WaitOptions::empty())?;
    namespace
}
