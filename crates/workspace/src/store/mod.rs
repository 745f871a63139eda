//! The part of the state folder that holds bases and scratch space.
//!
//! ```text
//! lock                     shared while adding or pinning, exclusive for gc
//! bases/ID                 a base's record and its latest layers
//! layers/NAME              immutable: `files`, and what describes them
//! sources/KEY              the stat cache and the git findings for one source
//! histories/KEY            git's objects for one repository, which its layers link to
//! usage                    a tally of what the layers take
//! applies/KEY              the lock and journal of `apply` on one source
//! owners/RUN/lock          held while a process works for the run
//! owners/RUN/pins/ID       the layers that the run uses for that base
//! owners/RUN/shelves/NAME  ignored files and HOME, kept over a suspension
//! owners/RUN/scratch       workspaces and temporary folders
//! folders/TREE             hidden tests, skills or commands that came from another machine
//! ```

mod archive;
mod draft;
mod hard_links;
pub(crate) mod layers;
mod remote;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::SystemTime;

use donegate_core::digest::Digest;
use donegate_host::environment::Environment;
use donegate_store::blobs::Blobs;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::disk::{self, Lock, Scratch, load, names, present, random_name, remove, save};
use crate::error::{IoContext, Result, StorageError};
pub(crate) use archive::{Archive, hides};
pub(crate) use hard_links::MIN_LINKED_BYTES;
pub(crate) use layers::{FILES, GIT_LIST, HOME, LISTING};
pub(crate) use remote::{
    BASES, INPUTS, RemoteBase, RemoteFiles, decoded, load_archive, memo_name, remote_of, send_base,
    send_layer, shelf_area,
};
pub(crate) use usage::{USAGE, inodes, measure_draft};

pub(crate) const HISTORIES: &str = "histories";
/// The name prefix of an owner's folder that is being removed.
pub(crate) const RELEASED: &str = "released-";

/// The bases and scratch space in one state folder. Any number of processes may share it.
#[derive(Clone)]
pub struct WorkspaceStore {
    pub(crate) store: Arc<LocalStore>,
    pub(crate) user: Arc<Environment>,
    /// Whether to evict old layers, which needs the user's size limit from `user`.
    pub(crate) trims: bool,
}

impl WorkspaceStore {
    pub fn new(home: &Path, blobs: Blobs) -> Self {
        Self { store: Arc::new(LocalStore::new(home, blobs)), user: Arc::default(), trims: false }
    }

    /// Uses this environment's git settings and cache size limit.
    #[must_use]
    pub fn for_user(self, env: &Environment) -> Self {
        Self { user: Arc::new(env.clone()), trims: true, ..self }
    }

    pub fn blobs(&self) -> &Blobs {
        &self.store.blobs
    }
}

/// The layout of the state folder, and what this process holds in it.
pub(crate) struct LocalStore {
    pub(crate) home: PathBuf,
    pub(crate) root: PathBuf,
    pub(crate) blobs: Blobs,
    claims: Mutex<HashMap<String, Lock>>,
    /// How many workspace factories each owner has.
    factories: Mutex<HashMap<String, usize>>,
    removals: Mutex<Vec<JoinHandle<()>>>,
}

impl Drop for LocalStore {
    fn drop(&mut self) {
        let removals = self.removals.get_mut();
        removals.drain(..).for_each(|removal| drop(removal.join()));
    }
}

/// The names of a base's layers, topmost first. gc may have freed any of them.
pub(crate) type Stack = Vec<String>;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct BaseEntry {
    pub(crate) record: Digest,
    pub(crate) stack: Stack,
}

impl LocalStore {
    pub(crate) fn new(home: &Path, blobs: Blobs) -> Self {
        let home = std::path::absolute(home).unwrap_or_else(|_| home.into());
        let (claims, factories, removals) = Default::default();
        // Each object store gets its own folder, since what is cached for one is wrong for another.
        let root = match blobs.is_shared() {
            true => blobs.folder().with_file_name("workspaces"),
            false => home.join("workspaces"),
        };
        let root = std::path::absolute(&root).unwrap_or(root);
        Self { root, home, blobs, claims, factories, removals }
    }

    pub(crate) fn layer(&self, name: &str) -> PathBuf {
        self.root.join("layers").join(name)
    }

    pub(crate) fn has(&self, stack: &Stack) -> bool {
        !stack.is_empty() && stack.iter().all(|name| self.layer(name).is_dir())
    }

    pub(crate) fn last_use(&self, layer: &str) -> Option<SystemTime> {
        self.layer(layer).metadata().and_then(|it| it.modified()).ok()
    }

    pub(crate) fn base_path(&self, id: Digest) -> PathBuf {
        self.root.join("bases").join(id.to_string())
    }

    pub(crate) fn base(&self, id: Digest) -> Result<BaseEntry> {
        if let Some(entry) = load(&self.base_path(id))? {
            return Ok(entry);
        }
        let uploaded = self.remote_base(id)?.ok_or(StorageError::UnknownBase(id))?;
        Ok(BaseEntry { record: uploaded.record, stack: Stack::new() })
    }

    fn set_base(&self, id: Digest, entry: &BaseEntry) -> Result<()> {
        if load::<BaseEntry>(&self.base_path(id)).is_ok_and(|known| known.as_ref() == Some(entry)) {
            return Ok(());
        }
        save(&self.base_path(id), entry)
    }

    /// The bases that live and unfinished runs use, with their layers.
    pub(crate) fn pins(&self) -> Result<Vec<(Digest, Stack)>> {
        let owners = self.root.join("owners");
        let present = names(&owners)?.into_iter().filter(|owner| !owner.starts_with(RELEASED));
        let pins = present.map(|owner| pins_in(&owners.join(owner)));
        Ok(pins.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn base_ids(&self) -> Result<Vec<Digest>> {
        Ok(names(&self.root.join("bases"))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The layers that each base was last made of. Some may have been freed.
    pub(crate) fn stacks(
        &self,
        problems: &mut Vec<StorageError>,
    ) -> Result<BTreeMap<Digest, Stack>> {
        let stack = |id| Some((id, self.base(id).map_err(|it| problems.push(it)).ok()?.stack));
        Ok(self.base_ids()?.into_iter().filter_map(stack).collect())
    }

    pub(crate) fn owner_folder(&self, owner: &str) -> Result<PathBuf> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        if owner.is_empty() || !owner.chars().all(allowed) {
            return Err(StorageError::BadOwner(owner.into()));
        }
        Ok(self.root.join("owners").join(owner))
    }

    /// Marks the owner as alive while this store lives, and blocks gc while the session lives.
    pub(crate) fn session(&self, owner: &str) -> Result<Session<'_>> {
        let folder = self.owner_folder(owner)?;
        let no_gc = Lock::shared(&self.root.join("lock"))?;
        let mut claims = self.claims.lock();
        if !claims.contains_key(owner) {
            if let Some(_lock) = Lock::if_free(&folder.join("lock"))? {
                // No process works for the run, so any scratch space is left over from a crash.
                let scratch = folder.join("scratch");
                remove::in_background(disk::paths_in(&scratch)?);
            }
            claims.insert(owner.into(), Lock::shared(&folder.join("lock"))?);
        }
        self.blobs.hold_for(owner);
        Ok(Session { store: self, folder, _no_gc: no_gc })
    }

    pub(crate) fn register(&self, owner: &str) {
        self.blobs.hold_for(owner);
        *self.factories.lock().entry(owner.into()).or_default() += 1;
    }

    /// The last factory frees the owner's lock: a worker cannot keep a file open per waiting run.
    pub(crate) fn unregister(&self, owner: &str) {
        let mut factories = self.factories.lock();
        match factories.get_mut(owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                factories.remove(owner);
                self.blobs.release_hold(owner);
                self.claims.lock().remove(owner);
            }
        }
    }

    /// After the background removal, calls `then` with the layers that the owner had pinned.
    pub(crate) fn release(
        &self,
        owner: &str,
        then: impl FnOnce(Stack) + Send + 'static,
    ) -> Result<()> {
        let folder = self.owner_folder(owner)?;
        let _no_gc = Lock::shared(&self.root.join("lock"))?;
        let pins = pins_in(&folder).unwrap_or_default();
        // If this process dies before the removal, gc finishes it.
        let released = folder.with_file_name(format!("{RELEASED}{}", random_name()));
        if present(fs::rename(&folder, &released)).doing("remove", &folder)?.is_some() {
            let mut removals = self.removals.lock();
            removals.retain(|removal| !removal.is_finished());
            removals.extend(std::thread::Builder::new().name("release".into()).spawn(move || {
                let _ = remove::all(&released);
                then(pins.into_iter().flat_map(|(_, stack)| stack).collect());
            }));
        }
        self.claims.lock().remove(owner);
        // A run that is still being driven may have stored blobs that its log has yet to name.
        if !self.factories.lock().contains_key(owner) {
            self.blobs.release_hold(owner);
        }
        Ok(())
    }
}

/// Lets an owner add to the store, and blocks gc meanwhile.
pub(crate) struct Session<'a> {
    pub(crate) store: &'a LocalStore,
    folder: PathBuf,
    _no_gc: Lock,
}

impl Session<'_> {
    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::within(&self.folder.join("scratch"))
    }

    pub(crate) fn owner(&self) -> std::borrow::Cow<'_, str> {
        self.folder.file_name().unwrap_or_default().to_string_lossy()
    }

    pub(crate) fn shelves(&self) -> PathBuf {
        self.folder.join("shelves")
    }

    fn pin_path(&self, id: Digest) -> PathBuf {
        self.folder.join("pins").join(id.to_string())
    }

    /// Pins a base and returns its layers. An owner keeps the layers that it began with, since a
    /// later capture of equal content may differ in mtimes and in git's index.
    pub(crate) fn pin(&self, id: Digest) -> Result<Stack> {
        let pinned = load(&self.pin_path(id)).ok().flatten();
        if let Some(stack) = pinned.filter(|stack| self.store.has(stack)) {
            return Ok(stack);
        }
        let mut entry = self.store.base(id)?;
        if !self.store.has(&entry.stack) {
            entry.stack = self.fetch(id)?;
        }
        if entry.stack.is_empty() {
            return Err(StorageError::Collected(id));
        }
        self.publish_base(id, &entry)?;
        Ok(entry.stack)
    }

    pub(crate) fn publish_base(&self, id: Digest, entry: &BaseEntry) -> Result<()> {
        self.store.set_base(id, entry)?;
        let now = SystemTime::now();
        for layer in entry.stack.iter().map(|name| self.store.layer(name)) {
            // The mtime only decides the order of eviction, so a failure is harmless.
            let _ = File::open(layer).and_then(|layer| layer.set_modified(now));
        }
        save(&self.pin_path(id), &entry.stack)
    }

    /// Makes a layer of a finished, durable draft, which adds `bytes` to the disk.
    pub(crate) fn publish_layer(&self, draft: &Path, bytes: u64) -> Result<String> {
        let name = random_name();
        self.store.tally_layer(bytes);
        disk::publish(draft, &self.store.layer(&name)).map(|()| name)
    }
}

fn pins_in(owner: &Path) -> Result<Vec<(Digest, Stack)>> {
    let (folder, mut pins) = (owner.join("pins"), Vec::new());
    for name in names(&folder)? {
        pins.extend(name.parse().ok().zip(disk::load(&folder.join(&name))?));
    }
    Ok(pins)
}
