//! The commits of a repository, and their files without the history around them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Git, Repository};
use crate::error::{Doing, Result, WorkspaceError};
use crate::folder::{self, Folder};
use crate::listing::Kind;
use crate::tree::Tally;
use crate::{Change, ChangeSet, WorkspaceStore, paths};

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub message: String,
}

/// The history of a folder, which may lie below the top of its repository.
pub struct Past<'a> {
    workspaces: &'a WorkspaceStore,
    repository: Repository<'a>,
    prefix: PathBuf,
}

impl WorkspaceStore {
    pub fn with_past<T>(
        &self,
        owner: &str,
        source: &Path,
        read: impl FnOnce(&Past) -> Result<T>,
    ) -> Result<T> {
        let tenancy = self.store.enter(owner)?;
        let git = Git::new(source, tenancy.scratch()?, &self.user);
        let found = Repository::around(&git, source)?;
        let (repository, prefix) = found.ok_or(WorkspaceError::NoRepository(source.into()))?;
        read(&Past { workspaces: self, repository, prefix })
    }
}

impl Past<'_> {
    /// The newest `most` commits of this revision range that touch one of `paths`, or with
    /// none, anything in the folder.
    pub fn commits(&self, range: &str, paths: &[PathBuf], most: u32) -> Result<Vec<Commit>> {
        self.repository.furnish_refs()?;
        let whole = [PathBuf::from(".")];
        let paths = if paths.is_empty() { &whole } else { paths };
        let paths = Vec::from_iter(paths.iter().map(|path| self.prefix.join(path)));
        let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
        let most = format!("--max-count={most}");
        let mut args = vec!["--literal-pathspecs", "log", "-z", "--format=%H %P%n%B"];
        args.extend(["--encoding=UTF-8", "--full-history", &most, "--end-of-options"]);
        args.extend([range, "--"]);
        args.extend(paths.iter().map(|path| &**path));
        let listed = self.repository.run(&args, b"").map_err(|error| match error {
            WorkspaceError::Git { .. } => WorkspaceError::UnknownRef(range.into()),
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
        // Links come last and the deepest first, so that nothing is written through one.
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
                let mode = if folder::is_executable(item.mode) { 0o777 } else { 0o666 };
                let mut file =
                    File::options().write(true).create_new(true).mode(mode).open(&copy)?;
                io::copy(&mut item.open(&top, path)?, &mut file).map(drop)
            };
            write().doing("write", &copy)?;
        }
        Ok(())
    }

    /// What `commit` has made of the files of `parent`.
    pub fn change(&self, parent: &str, commit: &str) -> Result<ChangeSet> {
        let args = ["diff-tree", "-r", "-z", "--no-renames", "--name-only", parent, commit];
        let changed = self.repository.run(&args, b"")?;
        let (files, top) = (self.repository.files_at(commit, &self.prefix)?, self.top()?);
        let (mut tree, mut tally) = (ChangeSet::default(), Tally::default());
        let mut batch = self.workspaces.blobs().batch();
        for path in changed.split_str("\0").map(paths::from_bytes) {
            let inside = path.strip_prefix(&self.prefix).ok();
            let Some(inside) = inside.filter(|it| paths::may_be_in_tree(it)) else { continue };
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
            tree.set(inside.into(), held);
        }
        batch.commit()?;
        Ok(tree)
    }

    fn top(&self) -> Result<Folder> {
        Folder::open(&self.repository.top).doing("read", &self.repository.top)
    }
}
