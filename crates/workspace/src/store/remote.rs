//! Uploads and downloads bases, and reads single files of one from the object store.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_store::blobs::{BLOBS, Blobs, Remote, with_digest};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Archive, FILES, GIT_LIST, HOME, LocalStore, Session, Stack};
use crate::disk::{self, Lock};
use crate::error::{IoContext, Result, StorageError};

pub(crate) const BASES: &str = "bases";
pub(crate) const INPUTS: &str = "inputs";

/// The key prefix of a run's shelves, which share their packs.
pub(crate) fn shelf_area(owner: &str) -> String {
    format!("shelves/{owner}")
}

/// The file in a layer's folder that holds the digest of its uploaded archive. A sweep may delete
/// that archive, so the file's name includes the object store's generation.
pub(crate) fn memo_name(blobs: &Blobs) -> Result<String> {
    Ok(format!("parcel{}", blobs.generation()?))
}

/// A base as the object store has it. The first machine to upload it decides its mtimes.
#[derive(Serialize, Deserialize)]
pub(crate) struct RemoteBase {
    pub(crate) record: Digest,
    /// The digests of the layers' archives, topmost first.
    pub(crate) layers: Vec<Digest>,
}

impl RemoteBase {
    /// False if the base was uploaded from a state folder in which gc had freed its layers.
    pub(crate) fn is_runnable(&self) -> bool {
        !self.layers.is_empty()
    }
}

fn key(id: Digest) -> String {
    format!("{BASES}/{id}")
}

pub(crate) fn decoded<T: serde::de::DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let what = format!("{what} in the object store");
    disk::decode(bytes).ok_or(StorageError::Unreadable { what })
}

pub(crate) fn load_archive(blobs: &Blobs, digest: Digest) -> Result<Archive> {
    decoded(&blobs.get(digest)?, "a base's list of files")
}

pub(crate) fn remote_of(blobs: &Blobs) -> Result<&Remote> {
    blobs.remote().ok_or(StorageError::NotShared)
}

pub(crate) fn send_layer(to: &Blobs, layer: &Path) -> Result<Digest> {
    let archive = Archive::pack(
        remote_of(to)?,
        BLOBS,
        layer,
        &[donegate_sandbox::CACHES, FILES, GIT_LIST, HOME],
    )?;
    Ok(to.put(&disk::encode(&archive)?)?)
}

/// The last step of an upload, after which other machines can see the base.
pub(crate) fn send_base(to: &Blobs, id: Digest, record: Digest, layers: Vec<Digest>) -> Result<()> {
    Ok(remote_of(to)?.write(&key(id), &disk::encode(&RemoteBase { record, layers })?)?)
}

impl LocalStore {
    pub(crate) fn remote_base(&self, id: Digest) -> Result<Option<RemoteBase>> {
        let Some(remote) = self.blobs.remote() else { return Ok(None) };
        let read = remote.read(&key(id))?;
        read.map(|bytes| decoded(&bytes, &format!("the base {}", id.short()))).transpose()
    }

    /// Keeps runs that start together from transferring the same layer twice.
    pub(crate) fn lock_layer(&self, name: &str) -> Result<Lock> {
        Lock::exclusive(&self.root.join("sources").join(name).join("lock"))
    }
}

impl Session<'_> {
    /// The base's layers, downloaded where this machine lacks them. Empty if nobody has them.
    pub(crate) fn fetch(&self, id: Digest) -> Result<Stack> {
        let memo = memo_name(&self.store.blobs)?;
        let layers =
            self.store.remote_base(id)?.map(|uploaded| uploaded.layers).unwrap_or_default();
        layers.into_iter().map(|digest| self.fetch_layer(digest, &memo)).collect()
    }

    fn fetch_layer(&self, digest: Digest, memo: &str) -> Result<String> {
        let (blobs, name) = (&self.store.blobs, digest.to_string()[..32].to_owned());
        let (_lock, place) = (self.store.lock_layer(&name)?, self.store.layer(&name));
        if !place.is_dir() {
            let draft = self.scratch()?;
            load_archive(blobs, digest)?.unpack(remote_of(blobs)?, BLOBS, draft.path())?;
            disk::save_unsynced(&draft.path().join(memo), &digest)?;
            disk::sync_disk(draft.path())?;
            self.store.tally_layer(super::measure_draft(draft.path()));
            disk::publish(draft.path(), &place)?;
        }
        Ok(name)
    }
}

/// Reads single files of a base that is not on this machine. A diff needs only a few packs.
pub(crate) struct RemoteFiles {
    uploaded: RemoteBase,
    state: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    archives: Vec<Archive>,
    /// The last pack used. Files are mostly read in path order, and so from the same pack.
    last: Option<(Digest, File)>,
}

impl RemoteFiles {
    pub(crate) fn new(uploaded: RemoteBase) -> Self {
        Self { uploaded, state: Mutex::default() }
    }

    pub(crate) fn open(&self, blobs: &Blobs, path: &Path, blob: Digest) -> Result<Option<File>> {
        let Reading { archives, last } = &mut *self.state.lock();
        for digest in &self.uploaded.layers[archives.len()..] {
            archives.push(load_archive(blobs, *digest)?);
        }
        let inside = Path::new(FILES).join(path);
        let Some((digest, range)) = archives.iter().find_map(|archive| archive.find(&inside))
        else {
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
