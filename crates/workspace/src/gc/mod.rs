//! Garbage collection: frees scratch space and copies, while every run stays readable.
//!
//! A collection writes no data, so it works on a full disk: it renames, links and removes.

mod mark;
mod rescue;
mod sweep;
mod trim;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_store::blobs::Blobs;

use crate::disk::{self, Lock, names, present, remove};
use crate::error::{IoContext, Result, StorageError};
use crate::git::clone;
use crate::store::{FILES, HISTORIES, LISTING, RELEASED, Stack, USAGE, WorkspaceStore, shelf_area};
pub use mark::Reachable;
use rescue::Rescue;
pub use trim::cache_size;

const DRAFT_LIFE: Duration = Duration::from_hours(1);
/// The name prefix of a folder that is being removed.
const TRASH: &str = "trash";

/// A garbage collection in progress. Until it ends, no run can start or open a workspace.
pub struct Collection {
    pub(crate) workspaces: WorkspaceStore,
    lock: Lock,
    /// The owners that no process was working for when it began.
    idle: BTreeSet<String>,
    /// Removed after the lock is released, so that runs need not wait.
    trash: Vec<PathBuf>,
    pub(crate) freed: Freed,
}

#[derive(Debug, Default)]
pub struct Freed {
    /// Freed on this machine's disk.
    pub bytes: u64,
    /// Freed in the object store.
    pub remote_bytes: u64,
    pub bases: usize,
    pub owners: usize,
    /// The removals that failed.
    pub problems: Vec<StorageError>,
}

impl Freed {
    /// Removes `path`. A failure is recorded, so that it does not stop other removals.
    pub fn discard(&mut self, path: &Path) {
        match remove::counting(path) {
            Ok(bytes) => self.bytes += bytes,
            Err(problem) => self.problems.push(problem),
        }
    }
}

impl WorkspaceStore {
    /// Drops a finished run's scratch space and pins. Its bases stay readable. The files are
    /// removed in the background, and dropping the last clone of this store waits for that.
    pub fn release(&self, owner: &str) -> Result<()> {
        let had_shelf = self.store.owner_folder(owner)?.join("shelves").exists();
        // The thread gets its own store, or it would keep this one from being dropped.
        let store = Self::new(&self.store.home, self.blobs().clone()).store;
        let apart = Self { store, ..self.clone() };
        self.store.release(owner, move |recent| {
            if apart.trims
                && let Err(problem) = apart.trim(&recent)
            {
                tracing::warn!("the oldest copies were not freed: {problem}");
            }
        })?;
        match self.blobs().remote().filter(|_| had_shelf) {
            Some(remote) => Ok(remote.remove_all(&shelf_area(owner))?),
            None => Ok(()),
        }
    }

    /// Begins a collection. Find the unfinished runs after this call, and give them to
    /// [`Collection::sparing`]: in that order, no run can slip between the list and the sweep.
    pub fn gc(&self) -> Result<Collection> {
        self.collection(Lock::exclusive(&self.store.root.join("lock"))?)
    }

    pub(crate) fn collection(&self, lock: Lock) -> Result<Collection> {
        let owners = self.store.root.join("owners");
        let mut idle = BTreeSet::new();
        for owner in names(&owners)? {
            let lock = owners.join(&owner).join("lock");
            if owner.starts_with(RELEASED) || !lock.exists() || Lock::if_free(&lock)?.is_some() {
                idle.insert(owner);
            }
        }
        let (trash, freed) = Default::default();
        Ok(Collection { workspaces: self.clone(), lock, idle, trash, freed })
    }
}

impl Collection {
    /// The owners that have no live process. Some may be unfinished runs.
    pub fn idle(&self) -> BTreeSet<String> {
        self.idle.iter().filter(|owner| !owner.starts_with(RELEASED)).cloned().collect()
    }

    /// For when it cannot be known which runs have finished.
    pub fn sparing_all(self) -> Result<Freed> {
        let all = self.idle();
        self.sparing(&all)
    }

    /// Frees the scratch space of every run that has no process, and every copy that neither a
    /// live nor an `unfinished` run has pinned.
    pub fn sparing(mut self, unfinished: &BTreeSet<String>) -> Result<Freed> {
        self.clear_scratch(unfinished)?;
        self.clear_caches()?;
        self.free_copies()
    }

    pub fn clear_scratch(&mut self, unfinished: &BTreeSet<String>) -> Result<()> {
        let (store, freed) = (&self.workspaces.store, &mut self.freed);
        for owner in &self.idle {
            let folder = store.root.join("owners").join(owner);
            let unused = if unfinished.contains(owner) { folder.join("scratch") } else { folder };
            freed.owners += usize::from(unused.exists());
            freed.discard(&unused);
        }
        spare_blobs(&store.blobs)?.iter().for_each(|spare| freed.discard(spare));
        clone::unused(&store.home)?.iter().for_each(|clone| self.move_to_trash(clone));
        Ok(())
    }

    /// Removes them at once, so that a full disk has space for the links that a rescue adds.
    pub fn clear_caches(&mut self) -> Result<()> {
        let store = self.workspaces.store.clone();
        let left = names(&store.root)?.into_iter().filter(|name| name.starts_with(TRASH));
        self.trash.extend(left.map(|name| store.root.join(name)));
        for cache in ["sources", "shipped", USAGE] {
            self.move_to_trash(&store.root.join(cache));
        }
        self.trash.drain(..).for_each(|trash| self.freed.discard(&trash));
        Ok(())
    }

    pub fn free_copies(mut self) -> Result<Freed> {
        let pinned = self.workspaces.store.pins()?.into_iter().flat_map(|(_, stack)| stack);
        self.drop_layers_but(&pinned.collect())?;
        Ok(self.end())
    }

    fn drop_layers_but(&mut self, kept: &HashSet<String>) -> Result<()> {
        let workspaces = self.workspaces.clone();
        let layers = names(&workspaces.store.root.join("layers"))?.into_iter();
        let evicted = BTreeSet::from_iter(layers.filter(|name| !kept.contains(name)));
        for name in &evicted {
            self.freed.discard(&workspaces.store.layer(name).join(LISTING));
        }
        self.drop_layers(evicted, &mut Rescue::new(&workspaces))
    }

    fn drop_layers(&mut self, mut evicted: BTreeSet<String>, rescue: &mut Rescue) -> Result<()> {
        let store = self.workspaces.store.clone();
        let stacks = store.stacks(&mut self.freed.problems)?;
        rescue.all(&stacks, &mut evicted, &mut self.freed.problems)?;
        let is_freed =
            |stack: &&Stack| store.has(stack) && stack.iter().any(|name| evicted.contains(name));
        self.freed.bases += stacks.values().filter(is_freed).count();
        evicted.iter().for_each(|name| self.move_to_trash(&store.layer(name)));
        // A half-removed layer must not reappear under its name after a power loss.
        if evicted.is_empty() { Ok(()) } else { disk::sync_folder(&store.root.join("layers")) }
    }

    /// Renames before removing, since a half-removed folder would look complete.
    fn move_to_trash(&mut self, path: &Path) {
        let trash = path.with_file_name(format!("{TRASH}-{}", disk::random_name()));
        match present(fs::rename(path, &trash)).doing("remove", path) {
            Ok(moved) => self.trash.extend(moved.map(|()| trash)),
            Err(problem) => self.freed.problems.push(problem),
        }
    }

    /// A cached git pack stays while a layer has a hard link to it, since it then takes no space.
    fn drop_unlinked_packs(&mut self) -> Result<()> {
        let store = self.workspaces.store.clone();
        let files = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let layers = names(&store.root.join("layers"))?;
        let layers = layers.iter().filter(|name| !name.starts_with(TRASH));
        let packs =
            layers.flat_map(|it| files(store.layer(it).join(FILES).join(".git/objects/pack")));
        let linked = HashSet::<u64>::from_iter(packs.map(|pack| pack.ino()));
        for history in disk::paths_in(&store.root.join(HISTORIES))? {
            let (kept, unused): (Vec<_>, Vec<_>) =
                files(history.join("packs")).partition(|pack| linked.contains(&pack.ino()));
            if kept.is_empty() {
                self.move_to_trash(&history);
            } else {
                unused.iter().for_each(|pack| self.freed.discard(&pack.path()));
            }
        }
        Ok(())
    }

    pub fn end(mut self) -> Freed {
        if let Err(problem) = self.drop_unlinked_packs() {
            self.freed.problems.push(problem);
        }
        let Self { lock, trash, mut freed, .. } = self;
        drop(lock);
        trash.iter().for_each(|trash| freed.discard(trash));
        freed
    }
}

/// The temporary blobs that a crash left. Their writers hold no lock, so age decides. An object
/// store's cached blobs expire at the same age, so that a step keeps what it has just fetched.
fn spare_blobs(blobs: &Blobs) -> Result<Vec<PathBuf>> {
    let is_abandoned = |entry: &fs::DirEntry| {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_draft = entry.file_name().as_encoded_bytes().starts_with(b".draft-");
        (is_draft || blobs.is_shared()) && age() > Some(DRAFT_LIFE)
    };
    let entries = fs::read_dir(blobs.folder()).doing("list", blobs.folder())?.flatten();
    Ok(entries.filter(is_abandoned).map(|entry| entry.path()).collect())
}
