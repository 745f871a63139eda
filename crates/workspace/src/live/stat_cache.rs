//! A workspace's stat cache: the digest of each file, valid while its stamp is unchanged.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::digest_of;

use super::scan::{Seen, WithGit, Written, raced};
use crate::change_set::{Change, ChangeSet, Files};
use crate::disk::{PathMap, Stamp};
use crate::error::{IoContext, Result};

#[derive(Default)]
pub(super) struct StatCache(HashMap<PathBuf, Cached>);

struct Cached {
    stamp: Stamp,
    digest: Digest,
    /// Whether an equal stamp proves equal content.
    settled: bool,
}

impl StatCache {
    fn note(&mut self, scan: &Written, path: &Path, stamp: Stamp, digest: Digest) {
        self.0
            .insert(path.into(), Cached { stamp, digest, settled: stamp.is_settled(scan.started) });
    }

    /// Fills the cache without reading, for files that this process has just written.
    pub(super) fn trust(
        &mut self,
        scan: &Written,
        seen: &PathMap<Seen>,
        changes: &ChangeSet,
        initial: &Files,
    ) {
        for (path, seen) in seen.iter() {
            let held = changes.over(initial, path);
            if let (Seen::File { stamp, .. }, Change::File { blob, .. }) = (seen, held) {
                self.note(scan, path, *stamp, *blob);
            }
        }
    }

    pub(super) fn forget_all_but(&mut self, scan: &Written) {
        let WithGit { files, git } = &scan.seen;
        if self.0.len() > 2 * (files.len() + git.len()) {
            self.0.retain(|path, _| files.contains_key(path) || git.contains_key(path));
        }
    }

    pub(super) fn settled(&self, path: &Path, stamp: &Stamp) -> Option<Digest> {
        let known = self.0.get(path).filter(|known| known.settled && known.stamp == *stamp);
        known.map(|known| known.digest)
    }

    /// Whether `changes` already has the path as it is now, judging by its stamp alone.
    pub(super) fn knows(&self, path: &Path, seen: &Seen, changes: &ChangeSet) -> bool {
        match (seen, changes.get(path)) {
            (Seen::File { stamp, .. }, Some(Change::File { blob, .. })) => {
                self.0.get(path).is_some_and(|known| known.stamp == *stamp && known.digest == *blob)
            }
            (Seen::Link(seen), Some(Change::Link { target })) => seen == target,
            (Seen::Nothing, Some(Change::Deleted)) => true,
            _ => false,
        }
    }

    pub(super) fn held(&mut self, scan: &Written, path: &Path, seen: &Seen) -> Result<Change> {
        let (stamp, executable) = match seen {
            Seen::File { stamp, executable } => (*stamp, *executable),
            Seen::Link(target) => return Ok(Change::Link { target: target.clone() }),
            Seen::Nothing => return Ok(Change::Deleted),
        };
        if let Some(blob) = self.settled(path, &stamp) {
            return Ok(Change::File { blob, executable });
        }
        let Some(file) = raced(scan.root.file(path), path)? else { return Ok(Change::Deleted) };
        let blob = digest_of(file.take(stamp.size)).doing("read", path)?;
        self.note(scan, path, stamp, blob);
        Ok(Change::File { blob, executable })
    }
}
