//! A run's files as one stream, for a machine that has neither its base nor its blobs.
//!
//! A line of JSON lists the files, and their contents follow back to back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use donegate_core::digest::Digest;
use serde::{Deserialize, Serialize};

use crate::base::{Base, Record, unbundled_id};
use crate::change_set::{Change, ChangeSet, Files, Tally};
use crate::disk::{FORMAT, paths};
use crate::error::{IoContext, PatchError, StorageError};
use crate::store::WorkspaceStore;

type Result<T, E = PatchError> = std::result::Result<T, E>;

const MAX_MANIFEST_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    /// The base's version of each changed path, so that an apply can detect conflicts.
    before: Files,
    after: Files,
    /// The contents follow in this order.
    sizes: BTreeMap<Digest, u64>,
}

impl Base {
    /// Writes the changes, or with `whole` a full checkout. The limits of a change set apply.
    pub fn bundle(&self, changes: &ChangeSet, whole: bool, out: &mut impl Write) -> Result<()> {
        let (files, contents) = (&self.record().files, self.contents()?);
        let changed = changes.0.keys().filter_map(|at| Some((at.clone(), files.get(at)?.clone())));
        let (before, after) = match whole {
            true => (Files::default(), files.overlaid(&changes.0)),
            false => (changed.collect(), changes.0.clone()),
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
        let manifest = Manifest { version: FORMAT, before, after, sizes };
        let listed = serde_json::to_writer(&mut *out, &manifest).map_err(io::Error::from);
        listed.and_then(|()| out.write_all(b"\n")).doing("list", self.source())?;
        for (blob, (path, _)) in &places {
            io::copy(&mut contents.open(path, *blob)?, out).doing("read", path)?;
        }
        Ok(())
    }
}

impl WorkspaceStore {
    /// Reads an untrusted bundle. The result suits [`Base::apply`] to `source` or, if the bundle is
    /// whole, [`Base::checkout`].
    pub fn unbundle(&self, mut bundle: impl BufRead, source: PathBuf) -> Result<(Base, ChangeSet)> {
        let damaged =
            || PatchError::from(StorageError::Unreadable { what: "the bundle of files".into() });
        let mut line = Vec::new();
        let read = (&mut bundle).take(MAX_MANIFEST_BYTES).read_until(b'\n', &mut line);
        read.map_err(|_| damaged())?;
        let Ok(Manifest { version: FORMAT, before, after, sizes }) = serde_json::from_slice(&line)
        else {
            return Err(damaged());
        };
        let (changes, mut tally) = (ChangeSet(after), Tally::default());
        changes.check_paths()?;
        for (path, held) in changes.0.iter() {
            paths::check_depth(path)?;
            let size = match held {
                Change::File { blob, .. } => *sizes.get(blob).ok_or_else(damaged)?,
                _ => 0,
            };
            tally.add(path, size)?;
        }
        if !BTreeSet::from_iter(changes.blobs()).iter().eq(sizes.keys()) {
            return Err(damaged());
        }
        // No log will name these blobs, so only a hold protects them from gc.
        self.blobs().hold_for("bundle");
        let mut batch = self.blobs().batch();
        for (blob, size) in sizes {
            if batch.put((&mut bundle).take(size))? != blob {
                return Err(damaged());
            }
        }
        batch.commit()?;
        let record = Record { source, files: before, ..Record::default() };
        Ok((Base::new(&self.store, unbundled_id(), record), changes))
    }
}
