//! From what a sandbox has written to a tree, reading only the files that have a new stamp.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::snapshot::Snapshot;
use donegate_sandbox::View;
use donegate_store::blobs::Batch;

use super::Saved;
use super::digests::Digests;
use super::floor::Floor;
use super::look::{Look, Seen, Sides, raced};
use super::undo::{Mending, Undo};
use crate::error::{Excess, Result};
use crate::left_out;
use crate::paths::{self, PathMap};
use crate::tree::{Change, ChangeSet, Files, Tally};

const HISTORY_NOT_SAVED: &str = "The changes inside .git are too large to save, so after an \
interruption git's history will be as it was before them. Your files are saved as usual";

/// How many ignored files and folders are looked into after a step.
const MOST_IGNORED: usize = 200;

pub(super) struct Watch {
    floor: Arc<Floor>,
    view: View,
    digests: Digests,
    /// The blobs that are known to be on disk for good.
    stored: HashSet<Digest>,
    last: Sides<ChangeSet>,
    /// Of `last`, once that has been saved.
    snapshot: Option<Snapshot>,
    history_fits: bool,
}

impl Watch {
    /// `view` holds exactly `last` over the floor, and nothing has run in it.
    pub(super) fn new(floor: Arc<Floor>, view: View, last: Sides<ChangeSet>) -> Result<Self> {
        let (look, laid) = (floor.look(&view)?, floor.laid());
        let mut digests = Digests::default();
        digests.trust(&look, &look.seen.files, &last.files, laid.files);
        digests.trust(&look, &look.seen.git, &last.git, laid.git);
        let stored = last.files.blobs().chain(last.git.blobs()).collect();
        Ok(Self { floor, view, digests, stored, last, snapshot: None, history_fits: true })
    }

    /// Saves the changes that policy and the limits allow, and plans how to undo the others.
    pub(super) fn save(&mut self, policy: &PathPolicy) -> Result<(Saved, Mending)> {
        let floor = self.floor.clone();
        let (look, laid) = (floor.look(&self.view)?, floor.laid());
        self.digests.forget_all_but(&look);
        let mut changed = self.changed(&look, &look.seen.files, laid.files)?;
        let mut undo = Undo::new(&floor, &look);
        undo.take_refused(&mut changed, policy);
        let is_new = |path: &Path, seen: &Seen| !self.digests.knows(path, seen, &self.last.files);
        undo.take_excess(&mut changed, &self.last.files, is_new);

        let mut batch = floor.base.blobs().batch();
        let mut files = self.store(&look, &changed, laid.files, &mut batch)?;
        let (mending, mut reverted) = undo.settle(&mut files);
        let history = self.history(&look, laid.git, &mut batch)?;
        if std::mem::replace(&mut self.history_fits, history.is_some()) && history.is_none() {
            reverted.push(HISTORY_NOT_SAVED.into());
        }
        let now = Sides { files, git: history.unwrap_or_else(|| self.last.git.clone()) };
        let snapshot = self.list(&now, &mut batch)?;
        batch.commit()?;
        self.stored.extend(now.files.blobs().chain(now.git.blobs()));
        (self.last, self.snapshot) = (now, Some(snapshot));
        let (tree, ignored) = (self.last.files.clone(), self.new_ignored_files(&look));
        Ok((Saved { snapshot, tree, reverted, ignored }, mending))
    }

    fn new_ignored_files(&self, look: &Look) -> Vec<PathBuf> {
        let rules = &self.floor.base.record().rules;
        let is_cache = |path: &Path| path.ancestors().any(|above| rules.is_cache(above, true));
        let tops = look.ignored.keys().filter(|path| !is_cache(path)).take(MOST_IGNORED);
        let files = tops.flat_map(|top| left_out::first_files(&look.root, top));
        files.filter(|it| !is_cache(it) && self.floor.contents.stat(it).is_none()).collect()
    }

    /// The changes as they are, whatever policy says.
    pub(super) fn tree(&mut self) -> Result<ChangeSet> {
        let floor = self.floor.clone();
        let (look, laid) = (floor.look(&self.view)?, floor.laid().files);
        if let Some(path) = look.too_deep.first() {
            return Err(Excess::depth(path).into());
        }
        let changed = self.changed(&look, &look.seen.files, laid)?;
        fits(&changed)?;
        let mut batch = floor.base.blobs().batch();
        let tree = self.store(&look, &changed, laid, &mut batch)?;
        batch.commit()?;
        self.stored.extend(tree.blobs());
        Ok(tree)
    }

    /// The changes by digest alone, with none stored, and the look that found them.
    pub(super) fn survey(&mut self) -> Result<(Sides<Files>, Look)> {
        let floor = self.floor.clone();
        let (look, laid) = (floor.look(&self.view)?, floor.laid());
        let mut side = |seen, laid| {
            let changed = self.changed(&look, seen, laid)?;
            let held = |(path, seen): (&PathBuf, &Seen)| {
                Ok((path.clone(), self.digests.held(&look, path, seen)?))
            };
            changed.iter().map(held).collect::<Result<Files>>()
        };
        let files = side(&look.seen.files, laid.files)?;
        let git = side(&look.seen.git, laid.git)?;
        Ok((Sides { files, git }, look))
    }

    /// `None` if the changes inside `.git` are past the limits.
    fn history(
        &mut self,
        look: &Look,
        laid: &Files,
        batch: &mut Batch,
    ) -> Result<Option<ChangeSet>> {
        let mut changed = self.changed(look, &look.seen.git, laid)?;
        // A restored lock would have no process to release it.
        changed.retain(|path, _| !paths::bytes(path).ends_with(b".lock"));
        fits(&changed).ok().map(|()| self.store(look, &changed, laid, batch)).transpose()
    }

    /// Drops what equals the base. A file of another size is not read, however large it is.
    fn changed(
        &mut self,
        look: &Look,
        seen: &PathMap<Seen>,
        laid: &Files,
    ) -> Result<PathMap<Seen>> {
        let mut changed = PathMap::default();
        for (path, seen) in seen.iter() {
            let old = laid.at(path);
            let comparable = match (seen, old) {
                (Seen::File { stamp, .. }, Change::File { .. }) => {
                    self.digests.settled(path, stamp).is_some()
                        || self.floor.contents.size(path) == Some(stamp.size)
                }
                (Seen::File { .. }, _) => false,
                _ => true,
            };
            if !comparable || self.digests.held(look, path, seen)? != *old {
                changed.insert(path.clone(), seen.clone());
            }
        }
        Ok(changed)
    }

    fn store(
        &mut self,
        look: &Look,
        changed: &PathMap<Seen>,
        laid: &Files,
        batch: &mut Batch,
    ) -> Result<ChangeSet> {
        let (mut tree, mut in_batch) = (ChangeSet::default(), HashSet::new());
        for (path, seen) in changed.iter() {
            let mut held = self.digests.held(look, path, seen)?;
            if let Change::File { blob, .. } = &mut held
                && !self.stored.contains(blob)
                && !in_batch.contains(blob)
            {
                let Some(file) = raced(look.root.file(path), path)? else { continue };
                // A live process may have written since, so only the stored digest is sure.
                *blob = batch.put(file.take(seen.size()))?;
                in_batch.insert(*blob);
            }
            if held != *laid.at(path) {
                tree.0.insert(path.clone(), held);
            }
        }
        Ok(tree)
    }

    /// Adds to the batch those of the two lists that have changed.
    fn list(&self, now: &Sides<ChangeSet>, batch: &mut Batch) -> Result<Snapshot> {
        let tree = match self.snapshot {
            Some(last) if now.files == self.last.files => last.tree,
            _ => now.files.save_in(batch)?,
        };
        let git = match self.snapshot {
            Some(last) if now.git == self.last.git => last.git,
            _ => (!now.git.is_empty()).then(|| now.git.save_in(batch)).transpose()?,
        };
        Ok(Snapshot { tree, git })
    }
}

fn fits(changed: &PathMap<Seen>) -> Result<(), Excess> {
    let mut tally = Tally::default();
    changed.iter().try_for_each(|(path, seen)| tally.add(path, seen.size()))
}
