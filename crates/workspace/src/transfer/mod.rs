//! Uploads what a state folder holds to an object store.

mod inputs;

use std::collections::HashMap;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, BlobError, parallel_io};
use donegate_store::database::Count;

use crate::disk::{self, Lock, names};
use crate::error::Result;
use crate::live::send_shelf;
use crate::store::{
    Stack, WorkspaceStore, memo_name, remote_of, send_base, send_layer, shelf_area,
};
use crate::{Base, Change};

const OWNER: &str = "copy-store";

pub struct Upload {
    from: WorkspaceStore,
    to: WorkspaceStore,
    /// The archive digests of the layers uploaded so far.
    layers: HashMap<String, Digest>,
    _no_gc: Lock,
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.to.blobs().release_hold(OWNER);
    }
}

impl Upload {
    pub fn begin(from: &WorkspaceStore, to: &WorkspaceStore) -> Result<Self> {
        let _no_gc = Lock::shared(&from.store.root.join("lock"))?;
        to.blobs().hold_for(OWNER);
        to.blobs().generation()?;
        Ok(Self { from: from.clone(), to: to.clone(), layers: HashMap::new(), _no_gc })
    }

    pub fn blobs(&self) -> Result<Count> {
        let (from, remote) = (self.from.blobs(), remote_of(self.to.blobs())?);
        let all = Vec::from_iter(names(from.folder())?.iter().filter_map(|it| it.parse().ok()));
        let sent = parallel_io(&all, |digest: &Digest| {
            let key = format!("{BLOBS}/{digest}");
            if remote.has(&key)? {
                return Ok::<_, BlobError>(0);
            }
            remote.send(BLOBS, *digest, &from.reader(*digest)?)?;
            remote.require(&key).map(|()| 1)
        })?;
        Ok(Count { total: all.len() as u64, new: sent.iter().sum() })
    }

    /// Returns whether the object store lacked the base. If gc freed its copy, it goes as blobs.
    pub fn base(&mut self, run: &str, id: Digest) -> Result<bool> {
        let (from, to) = (&self.from.store, self.to.blobs());
        let pin = from.owner_folder(run)?.join("pins").join(id.to_string());
        let (entry, pinned) = (from.base(id)?, disk::load::<Stack>(&pin).ok().flatten());
        let stack = pinned.into_iter().chain([entry.stack]).find(|stack| from.has(stack));
        if self.to.store.remote_base(id)?.is_some_and(|it| it.is_runnable() || stack.is_none()) {
            return Ok(false);
        }
        if stack.is_none() {
            self.files_of(id)?;
        }
        let mut layers = Vec::new();
        for name in stack.unwrap_or_default() {
            let known = self.layers.get(&name).copied();
            let archive = known.map_or_else(|| send_layer(to, &from.layer(&name)), Ok)?;
            self.layers.insert(name, archive);
            layers.push(archive);
        }
        send_base(to, id, entry.record, layers)?;
        self.to.open(id).map(|_| true)
    }

    /// Uploads the files that are not blobs yet, because they are in a layer that gc has left.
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

    /// Uploads the files of the releases' skills, which a release names by their digests.
    pub fn skills(&self) -> Result<()> {
        let folder = self.from.store.home.join("skills");
        if folder.is_dir() { self.to.store_files_in(&folder) } else { Ok(()) }
    }
}

impl WorkspaceStore {
    /// Lets other machines open the base. Call it before an event names one.
    pub fn share(&self, owner: &str, base: &Base) -> Result<()> {
        let memo_name = memo_name(&self.store.blobs)?;
        if self.store.blobs.remote().is_none()
            || self.store.remote_base(base.id())?.is_some_and(|it| it.is_runnable())
        {
            return Ok(());
        }
        let session = self.store.session(owner)?;
        let (record, stack) = (self.store.base(base.id())?.record, session.pin(base.id())?);
        let memo = |name: &String| self.store.layer(name).join(&memo_name);
        let send = |name: &String| {
            let _lock = self.store.lock_layer(name)?;
            if let Ok(Some(digest)) = disk::load(&memo(name)) {
                return Ok(digest);
            }
            let digest = send_layer(&self.store.blobs, &self.store.layer(name))?;
            disk::save_unsynced(&memo(name), &digest).map(|()| digest)
        };
        let layers = stack.iter().map(send).collect::<Result<_>>()?;
        send_base(&self.store.blobs, base.id(), record, layers)
    }
}
