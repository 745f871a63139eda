//! Sending what a state folder holds to an object store.

use std::collections::HashMap;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, BlobError, in_lanes};
use donegate_store::database::Count;

use super::error::Result;
use super::live::{send_shelf, shelf_area};
use super::shipping::{remote_of, send_base, send_layer};
use super::store::{self, Lock, Stack, names};
use super::{Change, WorkspaceStore};

const OWNER: &str = "copy-store";

pub struct Move {
    from: WorkspaceStore,
    to: WorkspaceStore,
    /// The parcels of the layers that have been sent.
    layers: HashMap<String, Digest>,
    _no_gc: Lock,
}

impl Drop for Move {
    fn drop(&mut self) {
        self.to.blobs().let_go(OWNER);
    }
}

impl Move {
    pub fn begin(from: &WorkspaceStore, to: &WorkspaceStore) -> Result<Self> {
        let _no_gc = Lock::shared(&from.store.root.join("lock"))?;
        to.blobs().hold_for(OWNER);
        to.blobs().generation()?;
        Ok(Self { from: from.clone(), to: to.clone(), layers: HashMap::new(), _no_gc })
    }

    pub fn blobs(&self) -> Result<Count> {
        let (from, remote) = (self.from.blobs(), remote_of(self.to.blobs())?);
        let all = Vec::from_iter(names(from.folder())?.iter().filter_map(|it| it.parse().ok()));
        let sent = in_lanes(&all, |digest: &Digest| {
            let key = format!("{BLOBS}/{digest}");
            if remote.has(&key)? {
                return Ok::<_, BlobError>(0);
            }
            remote.send(BLOBS, *digest, &from.reader(*digest)?)?;
            remote.require(&key).map(|()| 1)
        })?;
        Ok(Count { total: all.len() as u64, new: sent.iter().sum() })
    }

    /// Tells whether the store lacked it. One whose copy gc has freed travels as blobs.
    pub fn base(&mut self, run: &str, id: Digest) -> Result<bool> {
        let (from, to) = (&self.from.store, self.to.blobs());
        let pin = from.owner_folder(run)?.join("pins").join(id.to_string());
        let (entry, pinned) = (from.base(id)?, store::load::<Stack>(&pin).ok().flatten());
        let stack = pinned.into_iter().chain([entry.stack]).find(|stack| from.has(stack));
        if self.to.store.shipped(id)?.is_some_and(|it| it.is_runnable() || stack.is_none()) {
            return Ok(false);
        }
        if stack.is_none() {
            self.files_of(id)?;
        }
        let mut layers = Vec::new();
        for name in stack.unwrap_or_default() {
            let known = self.layers.get(&name).copied();
            let parcel = known.map_or_else(|| send_layer(to, &from.layer(&name)), Ok)?;
            self.layers.insert(name, parcel);
            layers.push(parcel);
        }
        send_base(to, id, entry.record, layers)?;
        self.to.open(id).map(|_| true)
    }

    /// Sends the files that are not among the blobs, since they lie in a layer that gc has left.
    fn files_of(&self, id: Digest) -> Result<()> {
        let (base, to) = (self.from.open(id)?, self.to.blobs());
        let (contents, mut batch) = (base.contents()?, to.batch());
        for (path, held) in base.record().files.iter() {
            if let Change::File { blob, .. } = *held
                && !base.blobs().has(blob)
                && !to.has(blob)
            {
                batch.put(contents.open(path, blob)?)?;
            }
        }
        Ok(batch.commit()?)
    }

    pub fn shelf(&self, run: &str, name: Digest) -> Result<()> {
        let (remote, name) = (remote_of(self.to.blobs())?, name.to_string());
        let shelf = self.from.store.owner_folder(run)?.join("shelves").join(&name);
        if shelf.is_dir() && !remote.has(&format!("{}/{name}", shelf_area(run)))? {
            send_shelf(remote, run, &name, &shelf)?;
        }
        Ok(())
    }

    /// The files of the releases' skills, which a release names by their digests.
    pub fn skills(&self) -> Result<()> {
        let folder = self.from.store.home.join("skills");
        if folder.is_dir() { self.to.store_files_in(&folder) } else { Ok(()) }
    }
}
