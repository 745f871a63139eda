//! Bases in the object store: sending them, fetching them, and reading single files from there.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, Blobs, Remote, with_digest};
use serde::{Deserialize, Serialize};

use super::error::{Doing, Result, WorkspaceError};
use super::layers::{FILES, GIT_LIST, HOME};
use super::parcel::Parcel;
use super::store::{self, Durability, Lock, Stack, Store, Tenancy};
use super::{Base, WorkspaceStore};

pub(super) const BASES: &str = "bases";

/// In a layer's folder, once the layer is in the object store: the blob of its parcel. A sweep may
/// delete that, so the name has the store's generation.
fn memo_name(blobs: &Blobs) -> Result<String> {
    Ok(format!("parcel{}", blobs.generation()?))
}

/// A base as the object store has it. The first machine to send one decides its times.
#[derive(Serialize, Deserialize)]
pub(super) struct Shipped {
    pub(super) record: Digest,
    /// The blobs of the layers' parcels, topmost first.
    pub(super) layers: Vec<Digest>,
}

impl Shipped {
    /// Not if it was copied from a state folder in which gc had freed it.
    pub(super) fn is_runnable(&self) -> bool {
        !self.layers.is_empty()
    }
}

fn key(id: Digest) -> String {
    format!("{BASES}/{id}")
}

pub(super) fn decoded<T: serde::de::DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let what = format!("{what} in the object store");
    store::decode(bytes).ok_or(WorkspaceError::Unreadable { what })
}

pub(super) fn parcel(blobs: &Blobs, digest: Digest) -> Result<Parcel> {
    decoded(&blobs.get(digest)?, "a base's list of files")
}

impl WorkspaceStore {
    /// Lets other machines open the base. Call it before an event names one.
    pub fn share(&self, owner: &str, base: &Base) -> Result<()> {
        let memo_name = memo_name(&self.store.blobs)?;
        if self.store.blobs.remote().is_none()
            || self.store.shipped(base.id())?.is_some_and(|it| it.is_runnable())
        {
            return Ok(());
        }
        let tenancy = self.store.enter(owner)?;
        let (record, stack) = (self.store.base(base.id())?.record, tenancy.pin(base.id())?);
        let memo = |name: &String| self.store.layer(name).join(&memo_name);
        let send = |name: &String| {
            let _alone = self.store.lock_layer(name)?;
            if let Ok(Some(digest)) = store::load(&memo(name)) {
                return Ok(digest);
            }
            let digest = send_layer(&self.store.blobs, &self.store.layer(name))?;
            store::save(&memo(name), &digest, Durability::Crash).map(|()| digest)
        };
        let layers = stack.iter().map(send).collect::<Result<_>>()?;
        send_base(&self.store.blobs, base.id(), record, layers)
    }
}

pub(super) fn remote_of(blobs: &Blobs) -> Result<&Remote> {
    blobs.remote().ok_or(WorkspaceError::NotShared)
}

pub(super) fn send_layer(to: &Blobs, layer: &Path) -> Result<Digest> {
    let parcel = Parcel::pack(remote_of(to)?, BLOBS, layer, &[FILES, GIT_LIST, HOME])?;
    Ok(to.put(&store::encode(&parcel)?)?)
}

/// The last step, after which other machines can see the base.
pub(super) fn send_base(to: &Blobs, id: Digest, record: Digest, layers: Vec<Digest>) -> Result<()> {
    Ok(remote_of(to)?.write(&key(id), &store::encode(&Shipped { record, layers })?)?)
}

impl Store {
    /// `None` if there is no object store, or it lacks the base.
    pub(super) fn shipped(&self, id: Digest) -> Result<Option<Shipped>> {
        let Some(remote) = self.blobs.remote() else { return Ok(None) };
        let read = remote.read(&key(id))?;
        read.map(|bytes| decoded(&bytes, &format!("the base {}", id.short()))).transpose()
    }

    /// So that runs which start together move a layer once.
    fn lock_layer(&self, name: &str) -> Result<Lock> {
        Lock::exclusive(&self.root.join("sources").join(name).join("lock"))
    }
}

impl Tenancy<'_> {
    /// The base's layers, fetched where this machine lacks them. Empty if they are nowhere.
    pub(super) fn fetch(&self, id: Digest) -> Result<Stack> {
        let memo = memo_name(&self.store.blobs)?;
        let layers = self.store.shipped(id)?.map(|shipped| shipped.layers).unwrap_or_default();
        layers.into_iter().map(|digest| self.fetch_layer(digest, &memo)).collect()
    }

    fn fetch_layer(&self, digest: Digest, memo: &str) -> Result<String> {
        let (blobs, name) = (&self.store.blobs, digest.to_string()[..32].to_owned());
        let (_alone, place) = (self.store.lock_layer(&name)?, self.store.layer(&name));
        if !place.is_dir() {
            let (draft, layers) = (self.scratch()?, self.store.layer(""));
            parcel(blobs, digest)?.unpack(remote_of(blobs)?, BLOBS, draft.path())?;
            store::save(&draft.path().join(memo), &digest, Durability::Crash)?;
            store::sync_disk(draft.path())?;
            self.store.tally_layer(draft.path());
            store::make_private(&layers)?;
            fs::rename(draft.path(), &place).doing("publish", draft.path())?;
            store::sync_folder(&layers)?;
        }
        Ok(name)
    }
}

/// Single files of a base that this machine has no copy of. A diff needs a few packs, not all.
pub(super) struct Afar {
    shipped: Shipped,
    state: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    parcels: Vec<Parcel>,
    /// Files are mostly read in the order of their paths, and so from the same pack.
    last: Option<(Digest, File)>,
}

impl Afar {
    pub(super) fn new(shipped: Shipped) -> Self {
        Self { shipped, state: Mutex::default() }
    }

    /// The file at `path`, if its content is `blob`.
    pub(super) fn open(&self, blobs: &Blobs, path: &Path, blob: Digest) -> Result<Option<File>> {
        let Reading { parcels, last } =
            &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        for digest in &self.shipped.layers[parcels.len()..] {
            parcels.push(parcel(blobs, *digest)?);
        }
        let inside = Path::new(FILES).join(path);
        let Some((digest, range)) = parcels.iter().find_map(|parcel| parcel.find(&inside)) else {
            return Ok(None);
        };
        let (_, pack) = match last.take().filter(|(open, _)| *open == digest) {
            Some(open) => last.insert(open),
            None => last.insert((digest, blobs.reader(digest)?)),
        };
        let mut extract = || {
            let mut file = tempfile::tempfile_in(blobs.folder())?;
            pack.seek(SeekFrom::Start(range.start))?;
            io::copy(&mut (&*pack).take(range.end - range.start), &mut file)?;
            file.rewind()?;
            with_digest(file)
        };
        let (file, found) = extract().doing("unpack", path)?;
        Ok((found == blob).then_some(file))
    }
}
