//! Freeing scratch space and copies, while every run stays readable.
//!
//! A collection writes no data, so it works on a full disk: it renames, links and removes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::digest::Digest;
use donegate_store::blobs::Blobs;

use super::error::{Doing, Result, WorkspaceError};
use super::folder::present;
use super::layers::{FILES, LISTING};
use super::rescue::Rescue;
use super::store::{self, HISTORIES, Lock, RELEASED, Stack, Store, names};
use super::{WorkspaceStore, clone, remove, trim};

const DRAFT_LIFE: Duration = Duration::from_hours(1);
/// Starts the name of a folder that is being removed. It stays beside where it was.
pub(super) const TRASH: &str = "trash";

/// A collection that has begun. Until it ends, no run can start or open a room.
pub struct Collection {
    pub(super) workspaces: WorkspaceStore,
    lock: Lock,
    /// The owners that no process was working for when it began.
    idle: BTreeSet<String>,
    /// Is removed once runs may go on.
    trash: Vec<PathBuf>,
    pub(super) freed: Freed,
}

#[derive(Debug, Default)]
pub struct Freed {
    /// Of this machine's disk.
    pub bytes: u64,
    /// Of the object store.
    pub remote_bytes: u64,
    /// Bases whose copy was freed.
    pub bases: usize,
    /// Runs whose scratch space was freed.
    pub owners: usize,
    /// Why something that should have gone is still there.
    pub problems: Vec<WorkspaceError>,
}

impl Freed {
    /// One thing that cannot be removed does not keep the others.
    pub fn discard(&mut self, path: &Path) {
        match remove::counting(path) {
            Ok(bytes) => self.bytes += bytes,
            Err(problem) => self.problems.push(problem),
        }
    }
}

impl WorkspaceStore {
    /// Begins a collection. Find the unfinished runs after this call, and give them to
    /// [`Collection::sparing`]: in that order, no run can slip between the list and the sweep.
    pub fn gc(&self) -> Result<Collection> {
        self.collection(Lock::exclusive(&self.store.root.join("lock"))?)
    }

    pub(super) fn collection(&self, lock: Lock) -> Result<Collection> {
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
    /// The owners without a process that may be unfinished runs.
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
        clone::unused(&store.home)?.iter().for_each(|clone| self.throw_away(clone));
        Ok(())
    }

    /// At once, which makes room for the names that a rescue adds.
    pub fn clear_caches(&mut self) -> Result<()> {
        let store = self.workspaces.store.clone();
        let left = names(&store.root)?.into_iter().filter(|name| name.starts_with(TRASH));
        self.trash.extend(left.map(|name| store.root.join(name)));
        for cache in ["sources", "shipped", trim::USAGE] {
            self.throw_away(&store.root.join(cache));
        }
        self.trash.drain(..).for_each(|trash| self.freed.discard(&trash));
        Ok(())
    }

    /// Ends the collection by freeing every layer that no run has pinned.
    pub fn free_copies(mut self) -> Result<Freed> {
        let pinned = self.workspaces.store.pins()?.into_iter().flat_map(|(_, stack)| stack);
        self.drop_layers_but(&pinned.collect())?;
        Ok(self.end())
    }

    pub(super) fn drop_layers_but(&mut self, kept: &HashSet<String>) -> Result<()> {
        let workspaces = self.workspaces.clone();
        let layers = names(&workspaces.store.root.join("layers"))?.into_iter();
        let doomed = BTreeSet::from_iter(layers.filter(|name| !kept.contains(name)));
        for name in &doomed {
            self.freed.discard(&workspaces.store.layer(name).join(LISTING));
        }
        self.drop_layers(doomed, &mut Rescue::new(&workspaces))
    }

    pub(super) fn drop_layers(
        &mut self,
        mut doomed: BTreeSet<String>,
        rescue: &mut Rescue,
    ) -> Result<()> {
        let store = self.workspaces.store.clone();
        let stacks = store.stacks(&mut self.freed.problems)?;
        rescue.all(&stacks, &mut doomed, &mut self.freed.problems)?;
        let is_freed =
            |stack: &&Stack| store.has(stack) && stack.iter().any(|name| doomed.contains(name));
        self.freed.bases += stacks.values().filter(is_freed).count();
        doomed.iter().for_each(|name| self.throw_away(&store.layer(name)));
        // Half a layer must not come back under its name after a loss of power.
        if doomed.is_empty() { Ok(()) } else { store::sync_folder(&store.root.join("layers")) }
    }

    /// Half of a folder would pass for the whole, so its name goes first.
    pub(super) fn throw_away(&mut self, path: &Path) {
        let trash = path.with_file_name(format!("{TRASH}-{}", store::random_name()));
        match present(fs::rename(path, &trash)).doing("remove", path) {
            Ok(moved) => self.trash.extend(moved.map(|()| trash)),
            Err(problem) => self.freed.problems.push(problem),
        }
    }

    /// A pack of a repository's history stays for as long as a layer links to it, and so takes no
    /// room of its own.
    fn drop_unlinked_packs(&mut self) -> Result<()> {
        let store = self.workspaces.store.clone();
        let files = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let layers = names(&store.root.join("layers"))?;
        let layers = layers.iter().filter(|name| !name.starts_with(TRASH));
        let packs =
            layers.flat_map(|it| files(store.layer(it).join(FILES).join(".git/objects/pack")));
        let linked = HashSet::<u64>::from_iter(packs.map(|pack| pack.ino()));
        let histories = store.root.join(HISTORIES);
        for history in names(&histories)?.iter().map(|name| histories.join(name)) {
            let (kept, unused): (Vec<_>, Vec<_>) =
                files(history.join("packs")).partition(|pack| linked.contains(&pack.ino()));
            if kept.is_empty() {
                self.throw_away(&history);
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

impl Store {
    /// The bases that live and unfinished runs use, with their layers.
    pub(super) fn pins(&self) -> Result<Vec<(Digest, Stack)>> {
        let owners = self.root.join("owners");
        let present = names(&owners)?.into_iter().filter(|owner| !owner.starts_with(RELEASED));
        let pins = present.map(|owner| pins_in(&owners.join(owner)));
        Ok(pins.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(super) fn base_ids(&self) -> Result<Vec<Digest>> {
        Ok(names(&self.root.join("bases"))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The layers that each base was last made of. Some may have been freed.
    pub(super) fn stacks(
        &self,
        problems: &mut Vec<WorkspaceError>,
    ) -> Result<BTreeMap<Digest, Stack>> {
        let stack = |id| match self.base(id) {
            Ok(entry) => Some((id, entry.stack)),
            Err(problem) => {
                problems.push(problem);
                None
            }
        };
        Ok(self.base_ids()?.into_iter().filter_map(stack).collect())
    }
}

pub(super) fn pins_in(owner: &Path) -> Result<Vec<(Digest, Stack)>> {
    let (folder, mut pins) = (owner.join("pins"), Vec::new());
    for name in names(&folder)? {
        pins.extend(name.parse().ok().zip(store::load(&folder.join(&name))?));
    }
    Ok(pins)
}

/// A crash leaves the blobs that were on their way in. Their writers hold no lock, so age decides.
/// An object store's cache goes by the same age, so that a step keeps what it has just fetched.
fn spare_blobs(blobs: &Blobs) -> Result<Vec<PathBuf>> {
    let is_abandoned = |entry: &fs::DirEntry| {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_draft = entry.file_name().as_encoded_bytes().starts_with(b".draft-");
        (is_draft || blobs.is_shared()) && age() > Some(DRAFT_LIFE)
    };
    let entries = fs::read_dir(blobs.folder()).doing("list", blobs.folder())?.flatten();
    Ok(entries.filter(is_abandoned).map(|entry| entry.path()).collect())
}
