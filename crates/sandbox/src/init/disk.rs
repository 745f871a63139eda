//! The disk limit, which the supervisor enforces by polling. Quotas would need an administrator.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::wire;

const INTERVAL: Duration = Duration::from_millis(100);

/// The longest time between two walks, in case others free space as fast as the sandbox takes it.
const WALK_INTERVAL: Duration = Duration::from_secs(30);

/// What a sandbox that is over its limit may still write, so that commands can run and clean up.
const GRACE: u64 = 1 << 20;

/// Sends PID 1 a byte each time that the scratch folder has grown past the limit.
pub(super) fn watch(scratch: &Path, limit: u64, init: UnixStream) -> io::Result<()> {
    let limit = limit.saturating_add(wire::receive(&init)?);
    // The first walk comes when it is due, so that a short-lived sandbox never pays for one.
    let (mut walked, mut headroom, mut allowed) = (Instant::now(), limit.min(256 << 20), limit);
    let (mut free, mut taken) = (free_space(scratch)?, 0);
    loop {
        std::thread::sleep(INTERVAL);
        // The file system's free space is cheap to read, and shows when a walk is worth its cost.
        taken += std::mem::replace(&mut free, free_space(scratch)?).saturating_sub(free);
        if taken < headroom && walked.elapsed() < WALK_INTERVAL {
            continue;
        }
        let mut used = space_used(scratch);
        if used > allowed {
            wire::send_some(&init, &[0], &[])?;
            // What was written until the kill must not count against the next command.
            std::thread::sleep(INTERVAL);
            used = space_used(scratch);
            allowed = used.saturating_add(GRACE);
        }
        allowed = allowed.min(used.saturating_add(GRACE)).max(limit);
        (walked, headroom, taken) = (Instant::now(), allowed.saturating_sub(used).max(GRACE), 0);
    }
}

fn free_space(folder: &Path) -> io::Result<u64> {
    let status = rustix::fs::statvfs(folder)?;
    Ok(status.f_bfree.saturating_mul(status.f_frsize))
}

/// Files that vanish during the walk are passed over. An empty file counts too: it takes an inode.
fn space_used(folder: &Path) -> u64 {
    let (mut bytes, mut folders, mut linked) = (0, vec![folder.to_owned()], HashSet::new());
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(status) = entry.metadata() else { continue };
            if status.is_dir() {
                folders.push(entry.path());
            } else if status.nlink() > 1 && !linked.insert(status.ino()) {
                continue;
            }
            bytes += status.blocks().max(1) * 512;
        }
    }
    bytes
}
