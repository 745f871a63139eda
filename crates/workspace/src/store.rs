//! The workspaces' part of the state folder.
//!
//! ```text
//! lock                     shared by all that adds or pins, exclusive for gc
//! bases/ID                 a base's record and its latest layers
//! layers/NAME              immutable: `files`, and what describes them
//! sources/KEY              the stat cache and the git findings for one source
//! histories/KEY            git's objects for one repository, which its layers link to
//! usage                    a tally of what the layers take
//! applies/KEY              the lock and journal of `apply` on one source
//! owners/RUN/lock          held while a process works for the run
//! owners/RUN/pins/ID       the layers that the run uses for that base
//! owners/RUN/shelves/NAME  ignored files and HOME, kept over a suspension
//! owners/RUN/scratch       rooms and drafts
//! folders/TREE             hidden tests, skills or commands that came from another machine
//! ```

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::SystemTime;

use donegate_core::digest::Digest;
use donegate_host::waiting::{Access, FileLock};
use donegate_store::blobs::Blobs;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{Doing, Result, WorkspaceError, shown};
use super::folder::present;
use super::{FORMAT, remove};

pub(super) const HISTORIES: &str = "histories";
/// Starts the name of an owner's folder that is being removed.
pub(super) const RELEASED: &str = "released-";

pub(super) struct Store {
    pub(super) home: PathBuf,
    pub(super) root: PathBuf,
    pub(super) blobs: Blobs,
    claims: Mutex<HashMap<String, Lock>>,
    /// How many sets of rooms each owner has.
    stays: Mutex<HashMap<String, usize>>,
    removals: Mutex<Vec<JoinHandle<()>>>,
}

impl Drop for Store {
    fn drop(&mut self) {
        let removals = self.removals.get_mut().unwrap_or_else(PoisonError::into_inner);
        removals.drain(..).for_each(|removal| drop(removal.join()));
    }
}

/// The names of a base's layers, topmost first. gc may have freed any of them.
pub(super) type Stack = Vec<String>;

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct BaseEntry {
    pub(super) record: Digest,
    pub(super) stack: Stack,
}

impl Store {
    pub(super) fn new(home: &Path, blobs: Blobs) -> Self {
        let home = std::path::absolute(home).unwrap_or_else(|_| home.into());
        let (claims, stays, removals) = Default::default();
        // What is known of one object store must not be taken for true of another, or of none.
        let root = match blobs.is_shared() {
            true => blobs.folder().with_file_name("workspaces"),
            false => home.join("workspaces"),
        };
        Self {
            root: std::path::absolute(&root).unwrap_or(root),
            home,
            blobs,
            claims,
            stays,
            removals,
        }
    }

    pub(super) fn layer(&self, name: &str) -> PathBuf {
        self.root.join("layers").join(name)
    }

    pub(super) fn has(&self, stack: &Stack) -> bool {
        !stack.is_empty() && stack.iter().all(|name| self.layer(name).is_dir())
    }

    pub(super) fn last_use(&self, layer: &str) -> Option<SystemTime> {
        self.layer(layer).metadata().and_then(|it| it.modified()).ok()
    }

    pub(super) fn base_path(&self, id: Digest) -> PathBuf {
        self.root.join("bases").join(id.to_string())
    }

    pub(super) fn base(&self, id: Digest) -> Result<BaseEntry> {
        if let Some(entry) = load(&self.base_path(id))? {
            return Ok(entry);
        }
        let shipped = self.shipped(id)?.ok_or(WorkspaceError::UnknownBase(id))?;
        Ok(BaseEntry { record: shipped.record, stack: Stack::new() })
    }

    pub(super) fn set_base(&self, id: Digest, entry: &BaseEntry) -> Result<()> {
        if load::<BaseEntry>(&self.base_path(id)).is_ok_and(|known| known.as_ref() == Some(entry)) {
            return Ok(());
        }
        save(&self.base_path(id), entry, Durability::PowerLoss)
    }

    pub(super) fn owner_folder(&self, owner: &str) -> Result<PathBuf> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        if owner.is_empty() || !owner.chars().all(allowed) {
            return Err(WorkspaceError::BadOwner(owner.into()));
        }
        Ok(self.root.join("owners").join(owner))
    }

    /// Marks the owner as alive for as long as this store is, and holds gc off for as long as
    /// the answer is kept.
    pub(super) fn enter(&self, owner: &str) -> Result<Tenancy<'_>> {
        let folder = self.owner_folder(owner)?;
        let no_gc = Lock::shared(&self.root.join("lock"))?;
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        if !claims.contains_key(owner) {
            if let Some(_alone) = Lock::if_free(&folder.join("lock"))? {
                // No process works for the run, so its rooms are those of one that died.
                let scratch = folder.join("scratch");
                remove::in_background(
                    names(&scratch)?.iter().map(|name| scratch.join(name)).collect(),
                );
            }
            claims.insert(owner.into(), Lock::shared(&folder.join("lock"))?);
        }
        self.blobs.hold_for(owner);
        Ok(Tenancy { store: self, folder, _no_gc: no_gc })
    }

    pub(super) fn arrive(&self, owner: &str) {
        self.blobs.hold_for(owner);
        *self
            .stays
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(owner.into())
            .or_default() += 1;
    }

    /// A worker outlives thousands of waiting runs, and cannot keep a file open for each.
    pub(super) fn depart(&self, owner: &str) {
        let mut stays = self.stays.lock().unwrap_or_else(PoisonError::into_inner);
        match stays.get_mut(owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                stays.remove(owner);
                self.blobs.let_go(owner);
                self.claims.lock().unwrap_or_else(PoisonError::into_inner).remove(owner);
            }
        }
    }

    /// `then` follows the removal in the background, with the layers that the owner had pinned.
    pub(super) fn release(
        &self,
        owner: &str,
        then: impl FnOnce(Stack) + Send + 'static,
    ) -> Result<()> {
        let folder = self.owner_folder(owner)?;
        let _no_gc = Lock::shared(&self.root.join("lock"))?;
        let pins = super::gc::pins_in(&folder).unwrap_or_default();
        // Should this process die first, gc takes the folder for that of a finished run.
        let released = folder.with_file_name(format!("{RELEASED}{}", random_name()));
        if present(fs::rename(&folder, &released)).doing("remove", &folder)?.is_some() {
            let mut removals = self.removals.lock().unwrap_or_else(PoisonError::into_inner);
            removals.retain(|removal| !removal.is_finished());
            removals.extend(std::thread::Builder::new().name("release".into()).spawn(move || {
                let _ = remove::all(&released);
                then(pins.into_iter().flat_map(|(_, stack)| stack).collect());
            }));
        }
        self.claims.lock().unwrap_or_else(PoisonError::into_inner).remove(owner);
        // A run that is still being driven may have stored what its log has yet to name.
        if !self.stays.lock().unwrap_or_else(PoisonError::into_inner).contains_key(owner) {
            self.blobs.let_go(owner);
        }
        Ok(())
    }
}

/// An owner's right to add to the store.
pub(super) struct Tenancy<'a> {
    pub(super) store: &'a Store,
    folder: PathBuf,
    _no_gc: Lock,
}

impl Tenancy<'_> {
    pub(super) fn scratch(&self) -> Result<Scratch> {
        Scratch::within(&self.folder.join("scratch"))
    }

    pub(super) fn owner(&self) -> std::borrow::Cow<'_, str> {
        self.folder.file_name().unwrap_or_default().to_string_lossy()
    }

    pub(super) fn shelves(&self) -> PathBuf {
        self.folder.join("shelves")
    }

    fn pin_path(&self, id: Digest) -> PathBuf {
        self.folder.join("pins").join(id.to_string())
    }

    /// The layers of a base, pinned. An owner keeps those that it began with, since a later
    /// capture of equal content may differ in times and in git's index.
    pub(super) fn pin(&self, id: Digest) -> Result<Stack> {
        let pinned = load(&self.pin_path(id)).ok().flatten();
        if let Some(stack) = pinned.filter(|stack| self.store.has(stack)) {
            return Ok(stack);
        }
        let mut entry = self.store.base(id)?;
        if !self.store.has(&entry.stack) {
            entry.stack = self.fetch(id)?;
        }
        if entry.stack.is_empty() {
            return Err(WorkspaceError::Collected(id));
        }
        self.publish_base(id, &entry)?;
        Ok(entry.stack)
    }

    pub(super) fn publish_base(&self, id: Digest, entry: &BaseEntry) -> Result<()> {
        self.store.set_base(id, entry)?;
        let now = SystemTime::now();
        for layer in entry.stack.iter().map(|name| self.store.layer(name)) {
            // It only decides which layers are freed first.
            let _ = File::open(layer).and_then(|layer| layer.set_modified(now));
        }
        save(&self.pin_path(id), &entry.stack, Durability::PowerLoss)
    }

    /// Moves a finished draft, already on disk for good, among the layers.
    pub(super) fn publish_layer(&self, draft: &Path) -> Result<String> {
        let (name, layers) = (random_name(), self.store.root.join("layers"));
        self.store.tally_layer(draft);
        make_private(&layers)?;
        fs::rename(draft, layers.join(&name)).doing("publish", draft)?;
        sync_folder(&layers)?;
        Ok(name)
    }
}

/// A new folder, which goes with all that it holds when this is dropped.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn within(parent: &Path) -> Result<Self> {
        let path = parent.join(random_name());
        make_private(parent)?;
        fs::create_dir(&path).doing("create", &path)?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves the removal to the caller.
    pub(super) fn keep(mut self) -> PathBuf {
        std::mem::take(&mut self.0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is left for gc.
        if !self.0.as_os_str().is_empty() {
            let _ = remove::all(&self.0);
        }
    }
}

pub(super) fn random_name() -> String {
    // A seeded generator may repeat across processes; the standard hasher's keys do not.
    format!("{:016x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0))
}

/// Copies of a user's files keep their modes, so the folders above must keep others out.
pub(super) fn make_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).doing("create", path)
}

pub(super) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).doing("flush", path)
}

/// Flushes the whole file system that holds `path`.
pub(super) fn sync_disk(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).doing("flush", path)
}

/// A lock that dies with its process.
pub(super) struct Lock {
    _held: FileLock,
}

impl Lock {
    fn file(path: &Path) -> Result<File> {
        path.parent().map_or(Ok(()), make_private)?;
        File::options().read(true).append(true).create(true).open(path).doing("open", path)
    }

    fn wait_for(path: &Path, access: Access) -> Result<Self> {
        Ok(Self { _held: FileLock::wait_for(Self::file(path)?, path, access).doing("lock", path)? })
    }

    pub(super) fn shared(path: &Path) -> Result<Self> {
        Self::wait_for(path, Access::Shared)
    }

    pub(super) fn exclusive(path: &Path) -> Result<Self> {
        Self::wait_for(path, Access::Exclusive)
    }

    pub(super) fn if_free(path: &Path) -> Result<Option<Self>> {
        Ok(FileLock::if_free(Self::file(path)?).doing("lock", path)?.map(|_held| Self { _held }))
    }
}

/// What a saved value must outlast.
#[derive(PartialEq)]
pub(super) enum Durability {
    /// For caches, whose readers take a damaged file for a missing one.
    Crash,
    PowerLoss,
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(&(FORMAT, value))
        .map_err(io::Error::other)
        .doing("encode", "a record".as_ref())
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (version, rest) = postcard::take_from_bytes::<u32>(bytes).ok()?;
    (version == FORMAT).then(|| postcard::from_bytes(rest).ok())?
}

/// Replaces the file in one step. It ends in a digest, so that a torn write is seen.
pub(super) fn save(path: &Path, value: &impl Serialize, durability: Durability) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_private(folder)?;
    let mut bytes = encode(value)?;
    bytes.extend(Digest::of(&bytes).short().as_bytes());
    let write = || {
        let mut draft = tempfile::NamedTempFile::with_prefix_in(".draft-", folder)?;
        draft.write_all(&bytes)?;
        if durability == Durability::PowerLoss {
            draft.as_file().sync_data()?;
        }
        io::Result::Ok(draft.persist(path)?)
    };
    write().doing("write", path)?;
    if durability == Durability::PowerLoss { sync_folder(folder) } else { Ok(()) }
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = present(fs::read(path)).doing("read", path)? else { return Ok(None) };
    let whole = bytes
        .split_last_chunk::<12>()
        .filter(|(body, seal)| Digest::of(body).short().as_bytes() == *seal);
    let value = whole.and_then(|(body, _)| decode(body));
    value.map(Some).ok_or_else(|| WorkspaceError::Unreadable { what: shown(path) })
}

/// The names in one of the store's folders, without drafts.
pub(super) fn names(folder: &Path) -> Result<Vec<String>> {
    let entries = present(fs::read_dir(folder)).doing("list", folder)?.into_iter().flatten();
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<String>>>().doing("list", folder)?;
    names.retain(|name| !name.starts_with('.'));
    Ok(names)
}
