//! The writable views of folders that must not change: the workspace and the package caches.
//!
//! Paths are relative to the staging folder, so mount options are short and need no escaping.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::XattrFlags;

use super::host_mounts::HostMounts;
use super::mounts::{INERT, READ_ONLY, attach, clone_tree, new_file_system};
use super::{copy, renames};
use crate::protocol::Plan;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkspaceKind {
    Overlay,
    Copy { bytes: u64 },
}

pub(super) fn workspace(
    plan: &Plan,
    mounts: &mut HostMounts,
) -> io::Result<(OwnedFd, WorkspaceKind)> {
    let mut layers = Vec::new();
    for (index, path) in plan.lower.iter().enumerate() {
        layers.push(index.to_string());
        attach(&mounts.take(path)?, &layers[index])?;
    }
    if layers.is_empty() {
        fs::create_dir("0")?;
        layers.push("0".into());
    }
    fs::create_dir_all("scratch/upper")?;
    if plan.try_overlay
        && renames::can_be_served()
        && let Ok(overlay) = overlay(&layers.join(":"), "scratch")
    {
        return Ok((overlay, WorkspaceKind::Overlay));
    }
    fs::create_dir("scratch/copy")?;
    let mut bytes = 0;
    for layer in layers.iter().map(String::as_str).rev().chain(["scratch/upper"]) {
        bytes += copy::apply_layer(Path::new(layer), Path::new("scratch/copy"))?;
    }
    Ok((clone_tree("scratch/copy", INERT)?, WorkspaceKind::Copy { bytes }))
}

/// A cache under a private layer or, where there are no overlays, read-only.
pub(super) fn cache(tree: &OwnedFd, number: usize) -> io::Result<OwnedFd> {
    let lower = format!("cache-{number}");
    attach(tree, &lower)?;
    overlay(&lower, &format!("scratch/{lower}")).or_else(|_| clone_tree(&lower, READ_ONLY))
}

fn overlay(lower: &str, folder: &str) -> io::Result<OwnedFd> {
    let (upper, work) = (format!("{folder}/upper"), format!("{folder}/work"));
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    // Probe for extended attributes: without them the mount succeeds, but `rmdir` fails later.
    rustix::fs::setxattr(&work, "user.donegate", b"", XattrFlags::empty())?;
    let options = [
        &format!("lowerdir={lower}"),
        &format!("upperdir={upper}"),
        &format!("workdir={work}"),
        "userxattr",
        // Else unmounting waits for the whole disk to be written out.
        "volatile",
    ];
    let overlay = new_file_system("overlay", &options, INERT);
    // The kernel makes these with mode 0, and an ordinary user could not remove the scratch folder.
    for name in ["work", "work/incompat", "work/incompat/volatile"] {
        let _ = fs::set_permissions(format!("{work}/{name}"), fs::Permissions::from_mode(0o700));
    }
    overlay
}
