//! Turning a run's files into git trees, in an index that is not the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_workspace::{Base, Change, ChangeSet, StorageError, remove};

use super::error::{DeliveryError, Result};
use super::git::{Git, fields, nul_separated, path_of};

const SUBMODULE: &str = "160000";

/// Starts as a commit, and changes only where it is told to. So all that a run never saw stays as
/// it is: hidden files, submodules, and what lies outside its folder or a sparse checkout.
/// Paths are relative to the run's folder.
pub(super) struct Index<'a> {
    git: &'a Git,
    base: &'a Base,
    /// The mode and object id of each file in the commit.
    committed: BTreeMap<PathBuf, (String, String)>,
}

impl<'a> Index<'a> {
    pub(super) async fn at(git: &'a Git, base: &'a Base, commit: &str) -> Result<Self> {
        fs::create_dir_all(git.work())?;
        git.in_scratch(&["read-tree", commit]).bytes().await?;
        let listed = git.call(&["ls-tree", "-r", "-z", "--full-tree", commit]).bytes().await?;
        let entry = |line: &[u8]| {
            let (words, path) = line.split_once_str("\t")?;
            let [mode, _, object] = words.to_str().ok()?.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let path = path_of(path).strip_prefix(&git.prefix).ok()?.into();
            Some((path, (mode.into(), object.into())))
        };
        Ok(Self { git, base, committed: fields(&listed).filter_map(entry).collect() })
    }

    /// Updates the index to the run's base, and returns the git tree. Also returns how many files
    /// could not be compared, because git stores them through a filter.
    pub(super) async fn add_base(&self) -> Result<(String, usize)> {
        let (base, committed) = (self.base.clone(), self.committed.clone());
        let compare = tokio::task::spawn_blocking(move || base.files_unlike(&committed));
        let mut paths = compare.await.map_err(std::io::Error::other)??;
        let is_gone = |path: &&PathBuf| self.base.get(path).is_none() && !self.base.left_out(path);
        paths.extend(self.committed.keys().filter(is_gone).cloned());
        paths.retain(|path| !self.is_in_submodule(path));
        let (unseen, filtered) = (self.unseen_by_git(&paths).await?, self.filtered(&paths).await?);
        let is_encoded = |path: &PathBuf| {
            filtered.contains(path)
                && self.committed.contains_key(path)
                && self.base.get(path).is_some()
        };
        let uncompared = paths.iter().filter(|path| is_encoded(path)).count();
        paths.retain(|path| !unseen.contains(path) && !is_encoded(path));
        Ok((self.update(&ChangeSet::default(), paths).await?, uncompared))
    }

    pub(super) async fn add_change(&self, changes: &ChangeSet) -> Result<String> {
        let paths: Vec<PathBuf> = changes.changes().map(|(path, _)| path.into()).collect();
        let nested: Vec<PathBuf> =
            paths.iter().filter(|it| self.is_in_submodule(it)).cloned().collect();
        if !nested.is_empty() {
            return Err(DeliveryError::InSubmodule(nested));
        }
        self.update(changes, paths).await
    }

    /// What the commit holds at these paths, with the line endings that a checkout would give it.
    /// `None` if one is in a submodule or under a filter, which is not run.
    pub(super) async fn checked_out(&self, paths: &[PathBuf]) -> Result<Option<ChangeSet>> {
        if paths.iter().any(|path| self.is_in_submodule(path))
            || !self.filtered(paths).await?.is_empty()
        {
            return Ok(None);
        }
        let (held, deleted): (Vec<PathBuf>, Vec<PathBuf>) =
            paths.iter().cloned().partition(|path| self.committed.contains_key(path));
        let names = self.names_of(&held);
        self.git
            .in_scratch(&["checkout-index", "-f", "-z", "--stdin"])
            .input(&names)
            .bytes()
            .await?;
        let (mut changes, folder) = (ChangeSet::default(), self.git.work().join(&self.git.prefix));
        deleted.into_iter().for_each(|path| changes.set(path, Change::Deleted));
        for path in held {
            let file = folder.join(&path);
            let found = file.symlink_metadata()?;
            let change = if found.is_symlink() {
                Change::Link { target: fs::read_link(&file)? }
            } else {
                let blob = self.base.blobs().put_from(fs::File::open(&file)?);
                let executable = found.permissions().mode() & 0o100 != 0;
                Change::File { blob: blob.map_err(StorageError::Blob)?, executable }
            };
            changes.set(path, change);
        }
        remove::all(&self.git.work())?;
        fs::create_dir(self.git.work())?;
        Ok(Some(changes))
    }

    fn is_in_submodule(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|above| self.committed.get(above).is_some_and(|(mode, _)| mode == SUBMODULE))
    }

    /// The differences that `git status` would not show: files outside a sparse checkout, and
    /// those that only the user's global rules ignore.
    async fn unseen_by_git(&self, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let listed = self.git.call(&["ls-files", "-t", "-z"]).bytes().await?;
        let tagged = fields(&listed).filter_map(|line| line.split_once_str(" "));
        let tracked: BTreeMap<PathBuf, &[u8]> =
            tagged.map(|(tag, path)| (path_of(path), tag)).collect();
        let tag = |path: &Path| tracked.get(&self.git.prefix.join(path)).copied();
        // The dot keeps a name that starts with a colon from being read as a pattern.
        let top = Path::new(".").join(&self.git.prefix);
        let new =
            paths.iter().filter(|path| tag(path).is_none() && !self.committed.contains_key(*path));
        let asked = nul_separated(new.map(|path| top.join(path)));
        let ask = self.git.call(&["check-ignore", "--no-index", "-z", "--stdin"]).input(&asked);
        let ignored = ask.output(true).await?.unwrap_or_default();
        let ignored =
            fields(&ignored).filter_map(|path| Some(path_of(path).strip_prefix(&top).ok()?.into()));
        let sparse =
            paths.iter().filter(|path| tag(path) == Some(b"S") && self.base.get(path).is_none());
        Ok(ignored.chain(sparse.cloned()).collect())
    }

    async fn filtered(&self, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let asked = self.names_of(paths);
        let check = self.git.in_scratch(&["check-attr", "-z", "--stdin", "filter"]);
        let output = check.input(&asked).bytes().await?;
        let output: Vec<&[u8]> = fields(&output).collect();
        let is_set = |answer: &[&[u8]]| !matches!(answer[2], b"unspecified" | b"unset");
        let answers = paths.iter().zip(output.chunks_exact(3));
        Ok(answers.filter(|(_, answer)| is_set(answer)).map(|(path, _)| path.clone()).collect())
    }

    /// Git reads the files itself, and so converts line endings as `git add` would.
    async fn update(&self, changes: &ChangeSet, paths: Vec<PathBuf>) -> Result<String> {
        let is_held = |path: &PathBuf| {
            changes.get(path).or(self.base.get(path)).is_some_and(|it| *it != Change::Deleted)
        };
        let (written, deleted): (Vec<PathBuf>, Vec<PathBuf>) = paths.into_iter().partition(is_held);
        // Check the old attributes too: without its filter, an encrypted file would be pushed as
        // plain text.
        let mut filtered = self.filtered(&written).await?;
        let (base, to) = (self.base.clone(), self.git.work().join(&self.git.prefix));
        let files = (changes.clone(), written.clone());
        let write = tokio::task::spawn_blocking(move || base.write_only(&files.0, &files.1, &to));
        write.await.map_err(std::io::Error::other)??;
        filtered.extend(self.filtered(&written).await?);
        let updated = async {
            if !filtered.is_empty() {
                return Err(DeliveryError::Filtered(filtered.into_iter().collect()));
            }
            // With `core.fileMode` off, git would not see these.
            let runs =
                |it: Option<&Change>| matches!(it, Some(Change::File { executable: true, .. }));
            let turned = |on: bool| -> Vec<PathBuf> {
                let files = changes.changes().filter(|(_, it)| matches!(it, Change::File { .. }));
                let turned = files
                    .filter(|(path, it)| runs(Some(it)) == on && runs(self.base.get(path)) != on);
                turned.map(|(path, _)| path.into()).collect()
            };
            let modes = [("--chmod=+x", turned(true)), ("--chmod=-x", turned(false))];
            for (how, paths) in
                [("--force-remove", deleted), ("--add", written)].into_iter().chain(modes)
            {
                if !paths.is_empty() {
                    let names = self.names_of(&paths);
                    let update = self.git.in_scratch(&["update-index", how, "-z", "--stdin"]);
                    update.input(&names).bytes().await?;
                }
            }
            self.git.in_scratch(&["write-tree", "--missing-ok"]).text().await
        };
        let updated = updated.await;
        remove::all(&self.git.work())?;
        fs::create_dir(self.git.work())?;
        updated
    }

    fn names_of(&self, paths: &[PathBuf]) -> Vec<u8> {
        nul_separated(paths.iter().map(|path| self.git.prefix.join(path)))
    }
}
