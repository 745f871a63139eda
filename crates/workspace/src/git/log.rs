//! Reads a repository's commits and their files, for mining eval tasks and judging history.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Git, Repository, Result};
use crate::change_set::{Change, ChangeSet, Tally};
use crate::disk::{Folder, create_file, folder, paths};
use crate::error::{GitError, IoContext};
use crate::listing::Kind;
use crate::store::WorkspaceStore;

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub message: String,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// The history of a folder, which may lie below the top of its repository.
pub struct History<'a> {
    workspaces: &'a WorkspaceStore,
    repository: Repository<'a>,
    prefix: PathBuf,
}

impl WorkspaceStore {
    pub fn with_history<T>(
        &self,
        owner: &str,
        source: &Path,
        read: impl FnOnce(&History) -> Result<T>,
    ) -> Result<T> {
        let session = self.store.session(owner)?;
        let git = Git::new(source, session.scratch()?, &self.user);
        let found = Repository::around(&git, source)?;
        let (repository, prefix) = found.ok_or(GitError::NoRepository(source.into()))?;
        read(&History { workspaces: self, repository, prefix })
    }
}

impl History<'_> {
    /// The newest `most` commits of this revision range that touch one of `paths`, or with
    /// none, anything in the folder.
    pub fn commits(&self, range: &str, paths: &[PathBuf], most: u32) -> Result<Vec<Commit>> {
        self.log("--full-history", range, paths, most)
    }

    /// As [`Self::commits`] for HEAD, without the commits of merged branches.
    pub fn first_parents(&self, most: u32) -> Result<Vec<Commit>> {
        self.log("--first-parent", "HEAD", &[], most)
    }

    fn log(&self, walk: &str, range: &str, paths: &[PathBuf], most: u32) -> Result<Vec<Commit>> {
        self.repository.copy_refs()?;
        let whole = [PathBuf::from(".")];
        let paths = if paths.is_empty() { &whole } else { paths };
        let paths = Vec::from_iter(paths.iter().map(|path| self.prefix.join(path)));
        let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
        let most = format!("--max-count={most}");
        let mut args = vec!["--literal-pathspecs", "log", "-z", "--format=%H %P%n%B"];
        args.extend(["--encoding=UTF-8", walk, &most, "--end-of-options"]);
        args.extend([range, "--"]);
        // Any path would leave out the commits that change nothing.
        let is_whole = paths == ["."] && walk == "--first-parent";
        args.extend(paths.iter().filter(|_| !is_whole).map(|path| &**path));
        let listed = self.repository.run(&args, b"").map_err(|error| match error {
            GitError::Failed { .. } => GitError::UnknownRef(range.into()),
            other => other,
        })?;
        let commit = |entry: &str| {
            let (ids, message) = entry.split_once('\n')?;
            let mut ids = ids.split_whitespace().map(String::from);
            Some(Commit { id: ids.next()?, parents: ids.collect(), message: message.into() })
        };
        Ok(listed.to_str_lossy().split('\0').filter_map(commit).collect())
    }

    /// Writes the commit's files that are `wanted` into a new folder.
    pub fn write(&self, commit: &str, to: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let files = self.repository.files_at(commit, &self.prefix)?;
        let top = self.top()?;
        fs::create_dir(to).doing("create", to)?;
        let mut items = Vec::from_iter(files.items.iter());
        // Symlinks come last, deepest first, so that nothing is written through one.
        items.sort_by_key(|(path, item)| {
            (item.kind != Kind::File, std::cmp::Reverse(path.iter().count()))
        });
        for (path, item) in items {
            let Some(inside) = path.strip_prefix(&self.prefix).ok().filter(|it| wanted(it)) else {
                continue;
            };
            let copy = to.join(inside);
            let write = || {
                fs::create_dir_all(copy.parent().unwrap_or(to))?;
                if let Kind::Link(target) = &item.kind {
                    return symlink(target, &copy);
                }
                let mut file = create_file(&copy, folder::is_executable(item.mode))?;
                io::copy(&mut item.open(&top, path)?, &mut file).map(drop)
            };
            write().doing("write", &copy)?;
        }
        Ok(())
    }

    /// The diff from `parent` to `commit`.
    pub fn change(&self, parent: &str, commit: &str) -> Result<ChangeSet> {
        let args = ["diff-tree", "-r", "-z", "--no-renames", "--name-only", parent, commit];
        let changed = self.repository.run(&args, b"")?;
        let (files, top) = (self.repository.files_at(commit, &self.prefix)?, self.top()?);
        let (mut changes, mut tally) = (ChangeSet::default(), Tally::default());
        let mut batch = self.workspaces.blobs().batch();
        for path in changed.split_str("\0").map(paths::from_bytes) {
            let inside = path.strip_prefix(&self.prefix).ok();
            let Some(inside) = inside.filter(|it| paths::may_be_changed(it)) else { continue };
            let item = files.items.get(path);
            tally.add(inside, item.map_or(0, |item| item.stamp.size))?;
            let held = match item.map(|item| (item, &item.kind)) {
                None => Change::Deleted,
                Some((_, Kind::Link(target))) => Change::Link { target: target.clone() },
                Some((item, _)) => Change::File {
                    blob: batch.put(item.open(&top, path).doing("read", path)?)?,
                    executable: folder::is_executable(item.mode),
                },
            };
            changes.set(inside.into(), held);
        }
        batch.commit()?;
        Ok(changes)
    }

    fn top(&self) -> Result<Folder> {
        Ok(Folder::open(&self.repository.top).doing("read", &self.repository.top)?)
    }
}
