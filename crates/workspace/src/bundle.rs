//! A run's files as one stream, for a machine that has neither its base nor its blobs.
//!
//! A line of JSON lists the files, and their contents follow back to back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::policy::Globs;
use serde::{Deserialize, Serialize};

use super::base::Record;
use super::error::{Doing, Excess, Result, WorkspaceError};
use super::hidden::Hidden;
use super::ignore::IgnoreRules;
use super::tree::{Files, Tally};
use super::{Base, Change, ChangeSet, FORMAT, WorkspaceStore};

const LONGEST_LISTING: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Listing {
    version: u32,
    /// What the base has where the run changed it, so that an apply can tell a user's changes.
    before: Files,
    after: Files,
    /// The contents follow in this order.
    sizes: BTreeMap<Digest, u64>,
}

impl Base {
    /// The changes alone, or with `whole` all that a checkout has. Either is held to the limits
    /// of a change.
    pub fn bundle(&self, tree: &ChangeSet, whole: bool, out: &mut impl Write) -> Result<()> {
        let (files, contents) = (&self.record().files, self.contents()?);
        let changed = tree.0.keys().filter_map(|path| files.get_key_value(path));
        let (before, after) = match whole {
            true => (Files::default(), files.overlaid(&tree.0)),
            false => {
                (changed.map(|(at, held)| (at.clone(), held.clone())).collect(), tree.0.clone())
            }
        };
        let (mut tally, mut places) = (Tally::default(), BTreeMap::new());
        for (path, held) in after.iter() {
            let mut size = 0;
            if let Change::File { blob, .. } = held {
                size = contents.open(path, *blob)?.metadata().doing("read", path)?.len();
                places.insert(*blob, (path.clone(), size));
            }
            tally.add(path, size)?;
        }
        let sizes = places.iter().map(|(blob, (_, size))| (*blob, *size)).collect();
        let listing = Listing { version: FORMAT, before, after, sizes };
        let listed = serde_json::to_writer(&mut *out, &listing).map_err(io::Error::from);
        listed.and_then(|()| out.write_all(b"\n")).doing("list", self.source())?;
        places.iter().try_for_each(|(blob, (path, _))| {
            io::copy(&mut contents.open(path, *blob)?, out).map(drop).doing("read", path)
        })
    }

    /// Whether it came in a bundle, and so has no layers here.
    pub(super) fn is_unbundled(&self) -> bool {
        self.id() == unbundled_id()
    }
}

fn unbundled_id() -> Digest {
    Digest::of(b"a base from a bundle")
}

impl WorkspaceStore {
    /// A base and a tree that are good for [`Base::apply`] to `source`, or if the bundle is whole
    /// for [`Base::checkout`]. Anyone may have written the bundle.
    pub fn unbundle(&self, mut bundle: impl BufRead, source: PathBuf) -> Result<(Base, ChangeSet)> {
        let damaged = || WorkspaceError::Unreadable { what: "the bundle of files".into() };
        let mut line = Vec::new();
        (&mut bundle).take(LONGEST_LISTING).read_until(b'\n', &mut line).map_err(|_| damaged())?;
        let Ok(Listing { version: FORMAT, before, after, sizes }) = serde_json::from_slice(&line)
        else {
            return Err(damaged());
        };
        let (tree, mut tally) = (ChangeSet(after), Tally::default());
        tree.check_paths()?;
        for (path, held) in tree.changes() {
            Excess::check_depth(path)?;
            let size = match held {
                Change::File { blob, .. } => *sizes.get(blob).ok_or_else(damaged)?,
                _ => 0,
            };
            tally.add(path, size)?;
        }
        if !BTreeSet::from_iter(tree.blobs()).iter().eq(sizes.keys()) {
            return Err(damaged());
        }
        // No log will name these blobs.
        self.blobs().hold_for("bundle");
        let mut batch = self.blobs().batch();
        for (blob, size) in sizes {
            if batch.put((&mut bundle).take(size))? != blob {
                return Err(damaged());
            }
        }
        batch.commit()?;
        let record = Record {
            source,
            files: before,
            ignored: Default::default(),
            unreadable: Default::default(),
            object_format: Default::default(),
            head: None,
            rules: IgnoreRules::new(Path::new("")),
            hidden: Hidden::new(Globs::new(&[])?),
            prepared: Files::default(),
            origin: None,
            laid: Default::default(),
        };
        Ok((Base::new(&self.store, unbundled_id(), record), tree))
    }
}
