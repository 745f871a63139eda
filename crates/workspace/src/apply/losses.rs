//! What an apply would destroy that the user could not get back from git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_host::environment::Environment;

use super::{Found, folder_of, inspect};
use crate::base::{Base, Recovery, recover};
use crate::disk::{Folder, Scratch};
use crate::error::{ApplyError, IoContext, Result};
use crate::git::{Git, Repository, large_file_named_by};
use crate::{Change, ChangeSet, MAX_CHANGED_BYTES};

impl Base {
    /// The source files that `changes` would delete although git has no copy, or replace with a Git
    /// LFS pointer. It also lists files whose uncommitted edits would be reverted, unless the
    /// attempt `has_ended`: its final snapshot has already recovered those.
    pub fn losses(&self, changes: &ChangeSet, has_ended: bool) -> Result<Vec<PathBuf>, ApplyError> {
        self.admit(changes)?;
        let is_recovered = has_ended && self.record().origin.is_some();
        let source = Folder::open(self.source())
            .map_err(|source| ApplyError::Source { path: self.source().into(), source })?;
        let read = |path: &Path| source.read(path, MAX_CHANGED_BYTES).doing("read", path);
        let (mut lost, mut doubtful) = (BTreeSet::new(), BTreeMap::<_, Vec<&Path>>::new());
        for (path, new) in changes.0.iter() {
            // What the user has changed since is a conflict, which the apply reports.
            let found = inspect(&source, path).doing("read", path)?;
            let (Some(Change::File { blob: old, .. }), Found::Held(Change::File { blob, .. })) =
                (self.get(path), found)
            else {
                continue;
            };
            let is_pointer = |content: &[u8]| large_file_named_by(content).is_some();
            match new {
                _ if *old != blob => {}
                Change::File { blob, .. }
                    if is_pointer(&self.blobs().get(*blob)?) && !is_pointer(&read(path)?) =>
                {
                    lost.insert(path.to_owned());
                }
                Change::File { .. } if is_recovered => {}
                _ => {
                    let file = self.source().join(path);
                    let top = file.ancestors().find(|folder| folder.join(".git").exists());
                    doubtful.entry(top.map(Path::to_owned)).or_default().push(path);
                }
            }
        }
        for (top, paths) in doubtful.into_iter().filter_map(|(top, paths)| Some((top?, paths))) {
            let scratch = Scratch::within(&folder_of(&self.store, self.source()))?;
            let git = Git::new(self.source(), scratch, &Environment::default());
            // Without any commit git has no copies, and every deletion would be refused.
            let repository = Repository::at(&git, &top)?;
            let Some(repository) = repository.filter(|_| self.is_kept_in_git()) else { continue };
            let unmodified = repository.unmodified()?;
            for path in paths {
                let file = self.source().join(path);
                let inside = file.strip_prefix(&top).unwrap_or(path);
                if unmodified.contains_key(inside) {
                    continue;
                }
                let content = read(path)?;
                let is_lost = match changes.get(path) {
                    _ if repository.has_object_for(&content) => false,
                    Some(Change::File { blob, .. }) => {
                        let limit = MAX_CHANGED_BYTES as usize;
                        let in_git = repository.file_at("HEAD", inside, limit).ok().flatten();
                        let new = self.blobs().get(*blob)?;
                        let recovery = in_git.and_then(|in_git| recover(&in_git, &content, &new));
                        recovery.is_some_and(|it| it != Recovery::Unclear)
                    }
                    _ => !self.is_moved(&content, changes)?,
                };
                lost.extend(is_lost.then(|| path.to_owned()));
            }
        }
        Ok(lost.into_iter().collect())
    }

    /// A bundle does not record whether its source had a commit, so it is assumed to.
    fn is_kept_in_git(&self) -> bool {
        self.head().is_some() || self.is_unbundled()
    }
}
