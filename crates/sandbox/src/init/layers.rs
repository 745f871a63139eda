//! The writable views of folders that must not change: the workspace and the package caches.
//!
//! Paths are relative to the staging folder, so mount options are short and need no escaping.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::XattrFlags;
use sha2::{Digest, Sha256};

use super::host_mounts::HostMounts;
use super::mounts::{INERT, READ_ONLY, attach, clone_tree, new_file_system};
use super::{copy, renames};
use crate::CACHES;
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

/// Attaches what earlier sandboxes wrote to the caches, and returns the folders that hold it.
pub(super) fn earlier_caches(plan: &Plan, mounts: &mut HostMounts) -> io::Result<Vec<String>> {
    let attached = plan.cache_layers.iter().enumerate().map(|(index, path)| {
        let folder = format!("kept-{index}");
        attach(&mounts.take(path)?, &folder).map(|()| folder)
    });
    attached.collect()
}

/// A cache under a private layer or, where there are no overlays, read-only.
pub(super) fn cache(tree: &OwnedFd, path: &Path, earlier: &[String]) -> io::Result<OwnedFd> {
    let hash = Sha256::digest(path.as_os_str().as_encoded_bytes());
    let name: String = hash[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    attach(tree, &name)?;
    let lower = [layers_of(&format!("{name}/upper"), earlier), vec![name.clone()]].concat();
    overlay(&lower.join(":"), &format!("scratch/{CACHES}/{name}"))
        .or_else(|_| clone_tree(&name, READ_ONLY))
}

/// A writable folder of the sandbox's own. A toolchain's home starts with what earlier sandboxes
/// downloaded into it.
pub(super) fn scratch(name: &str, earlier: &[String]) -> io::Result<OwnedFd> {
    let folder = format!("scratch/{name}");
    fs::create_dir_all(&folder)?;
    let below = name.strip_prefix(CACHES).map(|it| layers_of(it, earlier)).unwrap_or_default();
    let layered = folder.strip_suffix("/upper").filter(|_| !below.is_empty());
    let layered = layered.and_then(|parent| overlay(&below.join(":"), parent).ok());
    layered.map_or_else(|| clone_tree(&folder, INERT), Ok)
}

fn layers_of(name: &str, earlier: &[String]) -> Vec<String> {
    let layers = earlier.iter().map(|folder| format!("{folder}/{name}"));
    layers.filter(|layer| Path::new(layer).is_dir()).collect()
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
