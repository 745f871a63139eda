//! Copies one file into a layer, with few system calls and no path to resolve.

use std::fs::File;
use std::io;
use std::os::unix::fs::fchown;

use donegate_core::digest::Digest;
use donegate_store::blobs::{copy_and_digest, digest_of};
use rustix::fs::{self as sys, Advice, Mode};

use super::write::timestamps;

/// A smaller file is copied sooner than it is cloned and read back, or sent to the disk by itself.
const LARGE: u64 = 256 << 10;

/// What a copy is given besides its content.
pub(crate) struct Attributes {
    pub(crate) mode: u32,
    /// In nanoseconds.
    pub(crate) modified: i64,
    pub(crate) owner: Option<(u32, u32)>,
}

/// Fills `to`, a new file that is open for reading too, from a file of about `size` bytes. Returns
/// the digest of what `to` holds, and its bytes on disk. It is not yet durable.
pub(crate) fn fill(
    to: &File,
    from: &File,
    size: u64,
    attributes: &Attributes,
) -> io::Result<(Digest, u64)> {
    let digest = if size < LARGE { copy_and_digest(from, to)? } else { copy_large(from, to)? };
    if let Some((user, group)) = attributes.owner {
        fchown(to, Some(user), Some(group))?;
    }
    let stat = sys::fstat(to)?;
    // The umask may have taken some of the mode away.
    if stat.st_mode & 0o777 != attributes.mode {
        sys::fchmod(to, Mode::from_raw_mode(attributes.mode))?;
    }
    sys::futimens(to, &timestamps(attributes.modified))?;
    Ok((digest, stat.st_blocks as u64 * 512))
}

fn copy_large(from: &File, to: &File) -> io::Result<Digest> {
    // A reflink shares blocks only until either file is written, so the copy stays as it is. The
    // source may not, so it is the copy that is hashed.
    if sys::ioctl_ficlone(to, from).is_ok() {
        return digest_of(to);
    }
    // A clone that fails part of the way leaves that part behind.
    to.set_len(0)?;
    let digest = copy_and_digest(from, to)?;
    // This starts the writeback, so the disk works while other files are hashed.
    let _ = sys::fadvise(to, 0, None, Advice::DontNeed);
    Ok(digest)
}
