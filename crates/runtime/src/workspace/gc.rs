//! Freeing scratch space and copies, while every run stays readable.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use donegate_core::digest::Digest;

use super::error::{Doing, Result, WorkspaceError};
use super::store::{self, BaseEntry, Lock, RELEASED, Stack, names};
use super::tree::Change;
use super::{Workspaces, clone, remove};
use crate::blobs::Blobs;

const DRAFT_LIFE: Duration = Duration::from_hours(1);

/// A collection that has begun. Until it ends, no run can start or open a room.
pub struct Collection {
    workspaces: Workspaces,
    lock: Lock,
    /// The owners that no process was working for when it began.
    idle: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Freed {
    /// Net of the content that was stored to keep the records.
    pub bytes: u64,
    /// Bases whose copy was freed.
    pub bases: usize,
    /// Runs whose scratch space was freed.
    pub owners: usize,
    /// Why some copies were kept: their content could not be put on record.
    pub problems: Vec<WorkspaceError>,
}

impl Workspaces {
    /// Begins a collection. List the unfinished runs after this call, and give them to
    /// [`Collection::sparing`]: in that order, no run can slip between the list and the sweep.
    pub fn gc(&self) -> Result<Collection> {
        let lock = Lock::exclusive(&self.store.root.join("lock"))?;
        let owners = self.store.root.join("owners");
        let mut idle = BTreeSet::new();
        for owner in names(&owners)? {
            if owner.starts_with(RELEASED)
                || Lock::if_free(&owners.join(&owner).join("lock"))?.is_some()
            {
                idle.insert(owner);
            }
        }
        Ok(Collection { workspaces: self.clone(), lock, idle })
    }
}

impl Collection {
    /// For when it cannot be known which runs have finished.
    pub fn sparing_all(self) -> Result<Freed> {
        let mut all = self.idle.clone();
        all.retain(|owner| !owner.starts_with(RELEASED));
        self.sparing(&all)
    }

    /// Frees the scratch space of every run that has no process, and every copy that neither a
    /// live nor an `unfinished` run has pinned.
    pub fn sparing(self, unfinished: &BTreeSet<String>) -> Result<Freed> {
        let root = self.workspaces.store.root.clone();
        let mut freed = Freed::default();
        // Scratch space goes first, since keeping the records may need the room.
        for owner in &self.idle {
            let folder = root.join("owners").join(owner);
            let unused = if unfinished.contains(owner) { folder.join("scratch") } else { folder };
            freed.owners += usize::from(unused.exists());
            freed.bytes += discard(&unused)?;
        }
        freed.bytes += discard_spare_blobs(self.workspaces.blobs())?;
        let mut kept = self.pinned()?;
        let stored = self.keep_records(&mut kept, &mut freed)?;
        let trash = root.join("trash");
        let _emptying = Lock::exclusive(&root.join("trash-lock"))?;
        store::make_private(&trash)?;
        let clones = clone::unused(&self.workspaces.store.home)?;
        let layers = names(&root.join("layers"))?.into_iter().filter(|name| !kept.contains(name));
        let caches =
            names(&root.join("sources"))?.into_iter().map(|name| root.join("sources").join(name));
        for unused in
            layers.map(|name| self.workspaces.store.layer(&name)).chain(caches).chain(clones)
        {
            fs::rename(&unused, trash.join(store::random_name())).doing("remove", &unused)?;
        }
        store::sync_folder(&trash)?;
        drop(self.lock);
        freed.bytes = (freed.bytes + discard(&trash)?).saturating_sub(stored);
        Ok(freed)
    }

    fn pinned(&self) -> Result<HashSet<String>> {
        let owners = self.workspaces.store.root.join("owners");
        let mut layers = HashSet::new();
        let present = names(&owners)?.into_iter().filter(|owner| !owner.starts_with(RELEASED));
        for pins in present.map(|owner| owners.join(owner).join("pins")) {
            for pin in names(&pins)? {
                layers.extend(store::load::<Stack>(&pins.join(pin))?.unwrap_or_default());
            }
        }
        Ok(layers)
    }

    /// Stores the files that count of every base that is about to lose its copy, and gives
    /// their size.
    fn keep_records(&self, kept: &mut HashSet<String>, freed: &mut Freed) -> Result<u64> {
        let store = &self.workspaces.store;
        let (mut on_record, mut stored) = (HashSet::new(), 0);
        for id in names(&store.root.join("bases"))?.iter().filter_map(|name| name.parse().ok()) {
            let entry = store.base(id)?;
            if entry.stack.iter().all(|layer| kept.contains(layer)) {
                continue;
            }
            match self.store_files(id, &mut on_record) {
                Ok(bytes) => {
                    store.set_base(id, &BaseEntry { stack: Stack::new(), ..entry })?;
                    stored += bytes;
                    freed.bases += 1;
                }
                Err(problem) => {
                    kept.extend(entry.stack);
                    freed.problems.push(problem);
                }
            }
        }
        Ok(stored)
    }

    fn store_files(&self, id: Digest, on_record: &mut HashSet<Digest>) -> Result<u64> {
        // The object store has every base that a run names.
        if self.workspaces.blobs().is_shared() {
            return Ok(0);
        }
        let base = self.workspaces.open(id)?;
        let (contents, mut batch) = (base.contents()?, base.blobs().batch());
        let (mut seen, mut bytes) = (HashSet::new(), 0);
        for (path, held) in base.record().files.iter() {
            let Change::File { blob, .. } = *held else { continue };
            if !on_record.contains(&blob) && seen.insert(blob) && base.blobs().reader(blob).is_err()
            {
                let file = contents.open(path, blob)?;
                bytes += file.metadata().map_or(0, |found| found.blocks() * 512);
                batch.put(file)?;
            }
        }
        batch.commit()?;
        on_record.extend(seen);
        Ok(bytes)
    }
}

/// A crash leaves the blobs that were on their way in. Their writers hold no lock, so age decides.
/// An object store's cache goes by the same age, so that a step keeps what it has just fetched.
fn discard_spare_blobs(blobs: &Blobs) -> Result<u64> {
    let is_abandoned = |entry: &fs::DirEntry| {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_draft = entry.file_name().as_encoded_bytes().starts_with(b".draft-");
        (is_draft || blobs.is_shared()) && age() > Some(DRAFT_LIFE)
    };
    let entries = fs::read_dir(blobs.folder()).doing("list", blobs.folder())?.flatten();
    entries.filter(is_abandoned).map(|draft| discard(&draft.path())).sum()
}

/// Removes a folder, and tells how much of the disk it took.
fn discard(folder: &Path) -> Result<u64> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let bytes = entries.filter_map(|entry| Some(entry.metadata().ok()?.blocks() * 512)).sum();
    remove::all(folder)?;
    Ok(bytes)
}
