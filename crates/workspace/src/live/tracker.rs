//! Turns what a sandbox has written into a change set, reading only files with a new stamp.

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
use super::lower::Lower;
use super::scan::{Seen, WithGit, Written, raced};
use super::stat_cache::StatCache;
use super::undo::{Repair, Undo};
use crate::base::left_out;
use crate::change_set::{Change, ChangeSet, Files, Tally};
use crate::disk::{PathMap, paths};
use crate::error::{OverLimit, Result, SnapshotError};

const HISTORY_NOT_SAVED: &str = "The changes inside .git are too large to save, so after an \
interruption git's history will be as it was before them. Your files are saved as usual";

const MOST_IGNORED: usize = 200;

pub(super) struct Tracker {
    lower: Arc<Lower>,
    view: View,
    cache: StatCache,
    /// The blobs that are known to be durable.
    stored: HashSet<Digest>,
    last: WithGit<ChangeSet>,
    /// The snapshot of `last`, once that has been saved.
    snapshot: Option<Snapshot>,
    history_fits: bool,
}

impl Tracker {
    /// `view` must hold exactly `last` over `lower`, and nothing may have run in it.
    pub(super) fn new(lower: Arc<Lower>, view: View, last: WithGit<ChangeSet>) -> Result<Self> {
        let (scan, initial) = (lower.scan(&view)?, lower.initial());
        let mut cache = StatCache::default();
        cache.trust(&scan, &scan.seen.files, &last.files, initial.files);
        cache.trust(&scan, &scan.seen.git, &last.git, initial.git);
        let stored = last.files.blobs().chain(last.git.blobs()).collect();
        Ok(Self { lower, view, cache, stored, last, snapshot: None, history_fits: true })
    }

    /// Saves the changes that policy and the limits allow, and plans how to undo the others.
    pub(super) fn save(&mut self, policy: &PathPolicy) -> Result<(Saved, Repair)> {
        let lower = self.lower.clone();
        let (scan, initial) = (lower.scan(&self.view)?, lower.initial());
        self.cache.forget_all_but(&scan);
        let mut changed = self.changed(&scan, &scan.seen.files, initial.files)?;
        let mut undo = Undo::new(&lower, &scan);
        undo.take_refused(&mut changed, policy);
        let mut in_git = self.changed(&scan, &scan.seen.git, initial.git)?;
        undo.take_outside(&mut in_git);
        let is_new = |path: &Path, seen: &Seen| !self.cache.knows(path, seen, &self.last.files);
        undo.take_excess(&mut changed, &self.last.files, is_new);

        let mut batch = lower.base.blobs().batch();
        let mut files = self.store(&scan, &changed, initial.files, &mut batch)?;
        let (repair, mut reverted) = undo.settle(&mut files);
        let history = self.history(&scan, in_git, initial.git, &mut batch)?;
        if std::mem::replace(&mut self.history_fits, history.is_some()) && history.is_none() {
            reverted.push(HISTORY_NOT_SAVED.into());
        }
        let now = WithGit { files, git: history.unwrap_or_else(|| self.last.git.clone()) };
        let snapshot = self.list(&now, &mut batch)?;
        batch.commit()?;
        self.stored.extend(now.files.blobs().chain(now.git.blobs()));
        (self.last, self.snapshot) = (now, Some(snapshot));
        let (changes, ignored) = (self.last.files.clone(), self.new_ignored_files(&scan));
        Ok((Saved { snapshot, tree: changes, reverted, ignored }, repair))
    }

    fn new_ignored_files(&self, scan: &Written) -> Vec<PathBuf> {
        let rules = &self.lower.base.record().rules;
        let is_cache = |path: &Path| path.ancestors().any(|above| rules.is_cache(above, true));
        let tops = scan.ignored.keys().filter(|path| !is_cache(path)).take(MOST_IGNORED);
        let files = tops.flat_map(|top| left_out::first_files(&scan.root, top));
        files.filter(|it| !is_cache(it) && self.lower.contents.stat(it).is_none()).collect()
    }

    /// The changes as they are, whatever policy says.
    pub(super) fn tree(&mut self) -> Result<ChangeSet, SnapshotError> {
        let lower = self.lower.clone();
        let (scan, initial) = (lower.scan(&self.view)?, lower.initial().files);
        if let Some(path) = scan.too_deep.first() {
            return Err(OverLimit::depth(path).into());
        }
        let changed = self.changed(&scan, &scan.seen.files, initial)?;
        fits(&changed)?;
        let mut batch = lower.base.blobs().batch();
        let changes = self.store(&scan, &changed, initial, &mut batch)?;
        batch.commit()?;
        self.stored.extend(changes.blobs());
        Ok(changes)
    }

    /// Hashes the changes without storing them, and also returns the scan that found them.
    pub(super) fn hash_changes(&mut self) -> Result<(WithGit<Files>, Written)> {
        let lower = self.lower.clone();
        let (scan, initial) = (lower.scan(&self.view)?, lower.initial());
        let mut side = |seen, initial| {
            let changed = self.changed(&scan, seen, initial)?;
            let held = |(path, seen): (&PathBuf, &Seen)| {
                Ok((path.clone(), self.cache.held(&scan, path, seen)?))
            };
            changed.iter().map(held).collect::<Result<Files>>()
        };
        let files = side(&scan.seen.files, initial.files)?;
        let git = side(&scan.seen.git, initial.git)?;
        Ok((WithGit { files, git }, scan))
    }

    /// `None` if the changes inside `.git` are past the limits.
    fn history(
        &mut self,
        scan: &Written,
        mut changed: PathMap<Seen>,
        initial: &Files,
        batch: &mut Batch,
    ) -> Result<Option<ChangeSet>> {
        // A restored git lock file would have no process to release it.
        changed.retain(|path, _| !paths::bytes(path).ends_with(b".lock"));
        fits(&changed).ok().map(|()| self.store(scan, &changed, initial, batch)).transpose()
    }

    /// Drops the paths that equal the base. A file whose size differs is not read.
    fn changed(
        &mut self,
        scan: &Written,
        seen: &PathMap<Seen>,
        initial: &Files,
    ) -> Result<PathMap<Seen>> {
        let mut changed = PathMap::default();
        for (path, seen) in seen.iter() {
            let old = initial.at(path);
            let comparable = match (seen, old) {
                (Seen::File { stamp, .. }, Change::File { .. }) => {
                    self.cache.settled(path, stamp).is_some()
                        || self.lower.contents.size(path) == Some(stamp.size)
                }
                (Seen::File { .. }, _) => false,
                _ => true,
            };
            if !comparable || self.cache.held(scan, path, seen)? != *old {
                changed.insert(path.clone(), seen.clone());
            }
        }
        Ok(changed)
    }

    fn store(
        &mut self,
        scan: &Written,
        changed: &PathMap<Seen>,
        initial: &Files,
        batch: &mut Batch,
    ) -> Result<ChangeSet> {
        let (mut changes, mut in_batch) = (ChangeSet::default(), HashSet::new());
        for (path, seen) in changed.iter() {
            let mut held = self.cache.held(scan, path, seen)?;
            if let Change::File { blob, .. } = &mut held
                && !self.stored.contains(blob)
                && !in_batch.contains(blob)
            {
                let Some(file) = raced(scan.root.file(path), path)? else { continue };
                // A live process may have written since, so only the stored digest is reliable.
                *blob = batch.put(file.take(seen.size()))?;
                in_batch.insert(*blob);
            }
            if held != *initial.at(path) {
                changes.0.insert(path.clone(), held);
            }
        }
        Ok(changes)
    }

    /// Adds to the batch each of the two change sets that differs from the last snapshot's.
    fn list(&self, now: &WithGit<ChangeSet>, batch: &mut Batch) -> Result<Snapshot> {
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

fn fits(changed: &PathMap<Seen>) -> Result<(), OverLimit> {
    let mut tally = Tally::default();
    changed.iter().try_for_each(|(path, seen)| tally.add(path, seen.size()))
}
