//! A running total of the disk space that layers take, since measuring walks them all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{FILES, LocalStore};

/// The tally's lines: the limit, the size when last measured, then each new layer's size.
pub(crate) const USAGE: &str = "usage";

/// Each inode below `folder`, with its bytes on disk and its link count.
pub(crate) fn inodes(folder: &Path) -> impl Iterator<Item = (u64, u64, u64)> + use<> {
    let all = walkdir::WalkDir::new(folder).into_iter().flatten();
    let all = all.filter_map(|entry| entry.metadata().ok());
    all.map(|it| (it.ino(), it.blocks() * 512, if it.is_dir() { 1 } else { it.nlink() }))
}

/// Git's objects have a second link in a cache.
const OBJECTS: &str = ".git/objects";

/// The bytes that a draft adds to the disk: those of the files that no layer shares.
pub(crate) fn measure_draft(draft: &Path) -> u64 {
    let objects = inodes(&draft.join(FILES).join(OBJECTS));
    let objects: HashSet<u64> = objects.map(|(inode, ..)| inode).collect();
    let is_new = |(inode, _, links): &(u64, u64, u64)| {
        *links == 1 || (*links == 2 && objects.contains(inode))
    };
    inodes(draft).filter(is_new).map(|(_, bytes, _)| bytes).sum()
}

/// As [`measure_draft`], for one entry below `top`.
pub(super) fn added_by(top: &Path, path: &Path) -> u64 {
    let Ok(found) = top.join(path).symlink_metadata() else { return 0 };
    let most_links = if path.starts_with(OBJECTS) { 2 } else { 1 };
    if found.is_dir() || found.nlink() <= most_links { found.blocks() * 512 } else { 0 }
}

impl LocalStore {
    /// Call it before the layer is published. Without a tally, the next trim measures.
    pub(super) fn tally_layer(&self, size: u64) {
        let usage = self.root.join(USAGE);
        let is_first = !self.root.join("layers").exists();
        let Ok(mut tally) = File::options().append(true).create(is_first).open(&usage) else {
            return;
        };
        let lines = format!("{}{size}\n", if is_first { "0\n0\n" } else { "" });
        if tally.write_all(lines.as_bytes()).is_err() {
            let _ = fs::remove_file(usage);
        }
    }

    pub(crate) fn needs_trim(&self, limit: u64) -> bool {
        let tally = fs::read_to_string(self.root.join(USAGE)).unwrap_or_default();
        let numbers = Vec::from_iter(tally.lines().filter_map(|line| line.parse::<u64>().ok()));
        let [last_limit, measured, added @ ..] = &numbers[..] else {
            return self.root.join("layers").exists();
        };
        let added: u64 = added.iter().sum();
        // If the last trim could not get under the limit, a small edit does not start another.
        measured + added > limit
            && (*last_limit != limit || *measured <= limit || added > limit / 8)
    }
}
