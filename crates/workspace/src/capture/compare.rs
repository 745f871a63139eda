//! Captures a commit plus a change set, for `donegate check`.

use std::path::{Path, PathBuf};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;
use donegate_store::blobs::with_digest;

use super::Result;
use super::around::Outlook;
use super::source::Source;
use crate::change_set::{Change, ChangeSet, Tally};
use crate::disk::folder;
use crate::error::{GitError, IoContext, OverLimit};
use crate::git::Repository;
use crate::listing::{Item, Kind, Listing};
use crate::{Base, WorkspaceStore};

#[derive(Clone, Copy)]
pub enum Span<'a> {
    /// From the merge base of HEAD and this ref to the working tree.
    Since(&'a str),
    /// From the merge base of these refs to the second.
    Between(&'a str, &'a str),
    /// From this commit's first parent to itself.
    Commit(&'a str),
}

impl WorkspaceStore {
    /// Captures the start of `span`, with the working tree's installed dependencies, and returns
    /// its end as a change to that. Needs a Tokio blocking thread.
    pub fn capture_at(
        &self,
        owner: &str,
        settings: &Settings,
        span: Span,
    ) -> Result<(Base, ChangeSet)> {
        let mut source = Source::open(self, owner, &self.folder_of(settings)?)?;
        let start = match span {
            Span::Since(git_ref) | Span::Between(git_ref, _) => {
                let head = if let Span::Between(_, head) = span { head } else { "HEAD" };
                let found = Repository::around(&source.git, &source.path)?;
                found
                    .ok_or_else(|| GitError::NoRepository(source.path.clone()))?
                    .0
                    .fork_point(git_ref, head)?
            }
            Span::Commit(id) => format!("{id}^"),
        };
        // Edits outside a package are not judged, so they must not help it either.
        source.outlook =
            Outlook::of(settings).map(|it| Outlook { commit: Some(start.clone()), ..it });
        let masked = settings.verify.hidden.as_slice();
        let hidden = source.hidden(&PathPolicy::new(&settings.policy)?, masked)?;
        source.when_stable(&hidden, &settings.workspace.include, |repo, scan| {
            let no_repository = || GitError::NoRepository(source.path.clone());
            let repository = repo.repository.as_ref().ok_or_else(no_repository)?;
            let inside = |path: &Path| {
                let inside = path.strip_prefix(&repo.prefix).ok()?;
                (!scan.hidden.covers(inside)).then(|| inside.to_owned())
            };
            // A listing is valid only while its commit, which holds some of the files, is kept.
            let files_at = |name: &str| {
                let mut commit = repository.files_at(name, &repo.prefix)?;
                let placed = |(path, item): (&PathBuf, &Item)| Some((inside(path)?, item.clone()));
                let mut files: Listing = commit.items.iter().filter_map(placed).collect();
                commit
                    .filtered
                    .retain_mut(|it| inside(&it.path).map(|path| it.path = path).is_some());
                if !commit.filtered.is_empty() {
                    // Filters run on the commit, so a change cannot alter what it is compared with.
                    let stored = source.publish(repo, scan.clone(), Some(&files))?;
                    let factory = self.factory(owner, settings, &self.user, masked.into())?;
                    tokio::runtime::Handle::current().block_on(async {
                        let workspace = factory.clean(&stored, &ChangeSet::default()).await?;
                        for file in &commit.filtered {
                            let item =
                                file.check_out(workspace.sandbox(), &source.root, &commit.written);
                            files.insert(file.path.clone(), item.await?);
                        }
                        Result::<()>::Ok(())
                    })?;
                }
                Result::<_>::Ok((files, commit))
            };
            let (start, commit) = files_at(&start)?;
            let (end, _kept) = match span {
                Span::Commit(id) | Span::Between(_, id) => {
                    files_at(id).map(|(files, commit)| (files, Some(commit)))?
                }
                Span::Since(_) => {
                    let working = scan.listing.iter().filter(|(_, item)| item.counts);
                    let mut working: Listing =
                        working.map(|(path, item)| (path.clone(), item.clone())).collect();
                    let skipped = commit.skipped.iter().filter_map(|path| inside(path));
                    for (item, path) in
                        skipped.filter_map(|path| Some((start.get(&path)?.clone(), path)))
                    {
                        working.insert(path, item);
                    }
                    (working, None)
                }
            };
            let base = source.publish(repo, scan, Some(&start))?;
            let changes = source.changes(&base, &start, &end)?;
            Ok((base, changes))
        })
    }

    /// A file of `source` as the commit `git_ref` has it, unless that is over `limit` bytes.
    pub fn file_at(
        &self,
        owner: &str,
        source: &Path,
        git_ref: &str,
        path: &Path,
        limit: usize,
    ) -> Result<Option<Vec<u8>>> {
        let source = Source::open(self, owner, source)?;
        let found = Repository::around(&source.git, &source.path)?;
        let (repository, prefix) =
            found.ok_or_else(|| GitError::NoRepository(source.path.clone()))?;
        Ok(repository.file_at(git_ref, &prefix.join(path), limit)?)
    }
}

impl Source<'_> {
    /// Diffs a listing against the commit that `base` was made from.
    pub(super) fn changes(
        &self,
        base: &Base,
        commit: &Listing,
        working: &Listing,
    ) -> Result<ChangeSet> {
        check_evident_changes(commit, working)?;
        let (mut changes, mut tally, mut batch) =
            (ChangeSet::default(), Tally::default(), base.blobs().batch());
        for (path, item) in working.iter() {
            let before = base.record().files.at(path);
            let is_item = |it: &Item| it.stamp == item.stamp && it.mode == item.mode;
            let after = match &item.kind {
                Kind::Link(target) => Change::Link { target: target.clone() },
                _ if commit.get(path).is_some_and(is_item) => continue,
                _ => {
                    let executable = folder::is_executable(item.mode);
                    let (file, blob) =
                        item.open(&self.root, path).and_then(with_digest).doing("read", path)?;
                    if *before == (Change::File { blob, executable }) {
                        continue;
                    }
                    tally.add(path, item.stamp.size)?;
                    Change::File { blob: batch.put(file)?, executable }
                }
            };
            if *before != after {
                changes.0.insert(path.clone(), after);
            }
        }
        for path in base.files().filter(|path| !working.contains_key(*path)) {
            tally.add(path, 0)?;
            changes.0.insert(path.into(), Change::Deleted);
        }
        batch.commit()?;
        Ok(changes)
    }
}

/// Checks the limits on new and resized files first, since that needs no reading.
fn check_evident_changes(commit: &Listing, working: &Listing) -> Result<(), OverLimit> {
    let mut tally = Tally::default();
    let mut evident = working.iter().filter(|(path, item)| {
        commit.get(*path).is_none_or(|old| old.stamp.size != item.stamp.size)
    });
    evident.try_for_each(|(path, item)| tally.add(path, item.stamp.size))
}
