//! The stat cache of a room.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::copy_and_digest;

use super::look::{Look, Seen, Sides, raced};
use crate::error::{Doing, Result};
use crate::folder::Stamp;
use crate::paths::PathMap;
use crate::tree::{Change, ChangeSet, Files};

#[derive(Default)]
pub(super) struct Digests(HashMap<PathBuf, Known>);

struct Known {
    stamp: Stamp,
    digest: Digest,
    /// Whether an equal stamp proves equal content.
    settled: bool,
}

impl Digests {
    fn note(&mut self, look: &Look, path: &Path, stamp: Stamp, digest: Digest) {
        self.0
            .insert(path.into(), Known { stamp, digest, settled: stamp.is_settled(look.started) });
    }

    /// Takes the files for what they were written to be.
    pub(super) fn trust(
        &mut self,
        look: &Look,
        seen: &PathMap<Seen>,
        tree: &ChangeSet,
        laid: &Files,
    ) {
        for (path, seen) in seen.iter() {
            let held = tree.get(path).unwrap_or_else(|| laid.at(path));
            if let (Seen::File { stamp, .. }, Change::File { blob, .. }) = (seen, held) {
                self.note(look, path, *stamp, *blob);
            }
        }
    }

    pub(super) fn forget_all_but(&mut self, look: &Look) {
        let Sides { files, git } = &look.seen;
        if self.0.len() > 2 * (files.len() + git.len()) {
            self.0.retain(|path, _| files.contains_key(path) || git.contains_key(path));
        }
    }

    pub(super) fn settled(&self, path: &Path, stamp: &Stamp) -> Option<Digest> {
        let known = self.0.get(path).filter(|known| known.settled && known.stamp == *stamp);
        known.map(|known| known.digest)
    }

    /// Whether `tree` has the path as it is seen, as far as that shows without reading.
    pub(super) fn knows(&self, path: &Path, seen: &Seen, tree: &ChangeSet) -> bool {
        match (seen, tree.get(path)) {
            (Seen::File { stamp, .. }, Some(Change::File { blob, .. })) => {
                self.0.get(path).is_some_and(|known| known.stamp == *stamp && known.digest == *blob)
            }
            (Seen::Link(seen), Some(Change::Link { target })) => seen == target,
            (Seen::Nothing, Some(Change::Deleted)) => true,
            _ => false,
        }
    }

    pub(super) fn held(&mut self, look: &Look, path: &Path, seen: &Seen) -> Result<Change> {
        let (stamp, executable) = match seen {
            Seen::File { stamp, executable } => (*stamp, *executable),
            Seen::Link(target) => return Ok(Change::Link { target: target.clone() }),
            Seen::Nothing => return Ok(Change::Deleted),
        };
        if let Some(blob) = self.settled(path, &stamp) {
            return Ok(Change::File { blob, executable });
        }
        let Some(file) = raced(look.root.file(path), path)? else { return Ok(Change::Deleted) };
        let blob = copy_and_digest(file.take(stamp.size), io::sink()).doing("read", path)?;
        self.note(look, path, stamp, blob);
        Ok(Change::File { blob, executable })
    }
}
