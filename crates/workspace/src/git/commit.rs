//! Lists the files of a commit, reusing the working tree's copies where they are unchanged.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_store::blobs::digest_of;
use serde::{Deserialize, Serialize};

use super::filters::Filtered;
use super::{Repository, Result, entries, large_file_named_by, nul_separated, read};
use crate::disk::{self, Folder, Scratch, folder, paths};
use crate::error::{GitError, IoContext, StorageError};
use crate::limits::MAX_CHANGED_BYTES;
use crate::listing::{Item, Kind, Listing};

/// Paths are from the top of the repository.
pub(crate) struct CommitFiles {
    pub(crate) items: Listing,
    /// Those of `items` that still need a git filter run on them.
    pub(crate) filtered: Vec<Filtered>,
    /// Those of `items` whose working files git overlooks, by their skip-worktree bit.
    pub(crate) skipped: Vec<PathBuf>,
    /// Holds the files that had to be written out.
    pub(crate) written: Scratch,
}

impl Repository<'_> {
    pub(crate) fn files_at(&self, name: &str, prefix: &Path) -> Result<CommitFiles> {
        let written = self.git.scratch()?;
        let mut files = CommitFiles {
            items: Listing::default(),
            filtered: Vec::new(),
            skipped: Vec::new(),
            written,
        };
        self.add_files(name, Path::new(""), prefix, &mut files)?;
        Ok(files)
    }

    pub(crate) fn file_at(&self, name: &str, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let commit = self.resolve(name)?;
        let listed = self
            .run(&["ls-tree", "-z", "--full-tree", &commit, "--", &path.to_string_lossy()], b"")?;
        let unreadable = |cause: String| {
            GitError::from(StorageError::io("read", path, std::io::Error::other(cause)))
        };
        match entries(&listed).next() {
            None => Ok(None),
            Some((["100644" | "100755", _, object], _)) => {
                let size = self.run(&["cat-file", "-s", object], b"")?;
                if !size.trim().to_str_lossy().parse().is_ok_and(|size: usize| size <= limit) {
                    let cause = format!("in that commit it is over the limit of {limit} bytes");
                    return Err(unreadable(cause));
                }
                self.run(&["cat-file", "blob", object], b"").map(Some)
            }
            Some(_) => Err(unreadable("it is not a regular file in that commit".into())),
        }
    }

    /// `None` before the first commit. Git is run only if the branch is not a loose ref.
    pub(crate) fn head(&self) -> Option<Head> {
        let line =
            |folder, name: &str| Some(read(folder, name).ok()?.trim().to_str().ok()?.to_owned());
        let head = line(&self.own, "HEAD")?;
        let branch = head.strip_prefix("ref: refs/heads/").filter(|name| !name.contains(".."));
        let direct = branch
            .map_or(Some(head.clone()), |name| line(&self.shared, &format!("refs/heads/{name}")));
        let direct =
            direct.filter(|id| id.len() >= 40 && id.bytes().all(|it| it.is_ascii_hexdigit()));
        let commit = direct.or_else(|| self.resolve("HEAD").ok())?;
        Some(Head { commit, branch: branch.map(Into::into) })
    }

    /// The merge base of `head` and `name`, so that later commits on `name` do not show as removals.
    /// With no common history, it is `name` itself.
    pub(crate) fn fork_point(&self, name: &str, head: &str) -> Result<String> {
        let commit = self.resolve(name)?;
        let common =
            self.resolve(head).and_then(|head| self.run(&["merge-base", &commit, &head], b""));
        match common {
            Ok(found) => Ok(found.trim().to_str_lossy().into()),
            Err(GitError::Failed { .. } | GitError::UnknownRef(_)) => Ok(commit),
            Err(other) => Err(other),
        }
    }

    pub(super) fn resolve(&self, name: &str) -> Result<String> {
        self.copy_refs()?;
        let commit = format!("{name}^{{commit}}");
        match self.run(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit], b"") {
            Ok(found) => Ok(found.trim().to_str_lossy().into()),
            Err(GitError::Failed { .. }) => Err(GitError::UnknownRef(name.into())),
            Err(other) => Err(other),
        }
    }

    /// `place` is where this repository lies in the outermost one.
    fn add_files(
        &self,
        name: &str,
        place: &Path,
        prefix: &Path,
        files: &mut CommitFiles,
    ) -> Result<()> {
        let commit = self.resolve(name)?;
        let top = Folder::open(&self.top).doing("read", &self.top)?;
        let listed = self.run(&["ls-tree", "-r", "-z", "--full-tree", &commit], b"")?;
        let mut missing = Vec::new();
        let index = self.index(&["-t"])?;
        let flagged = index.split_str("\0").filter_map(|entry| entry.strip_prefix(b"S "));
        let skipped: HashSet<_> =
            flagged.flat_map(entries).map(|([_, it, _], at)| (at, it)).collect();
        for ([mode, _, object], path) in entries(&listed) {
            let placed = place.join(path);
            if !paths::may_be_changed(path) || !placed.starts_with(prefix) {
                continue;
            }
            files.skipped.extend(skipped.contains(&(path, object)).then(|| placed.clone()));
            if mode == "160000" {
                if top.folder(path).is_ok()
                    && let Some(nested) = Repository::at(self.git, &self.top.join(path))?
                {
                    nested.add_files(object, &placed, prefix, files)?;
                }
            } else if let Some(item) = self.unchanged(&top, path, mode, object) {
                files.items.insert(placed, item);
            } else {
                missing.push((path, object));
            }
        }
        // A partial clone has not fetched what lies outside its sparse checkout.
        let unfetched = self.lacking(missing.iter().copied().filter(|it| skipped.contains(it)))?;
        missing.retain(|(_, object)| !unfetched.contains(*object));
        if missing.is_empty() {
            Ok(())
        } else {
            self.convert(&commit, &missing, &top, place, files)
        }
    }

    /// The objects of these files that the repository does not have.
    fn lacking<'f>(
        &self,
        files: impl Iterator<Item = (&'f Path, &'f str)>,
    ) -> Result<HashSet<String>> {
        let asked: String = files.map(|(_, object)| format!("{object}\n")).collect();
        if asked.is_empty() {
            return Ok(HashSet::new());
        }
        let found = self.run(&["cat-file", "--batch-check"], asked.as_bytes())?;
        let found = String::from_utf8_lossy(&found).into_owned();
        Ok(found
            .lines()
            .filter_map(|line| line.strip_suffix(" missing"))
            .map(String::from)
            .collect())
    }

    /// Compares bytes, since `--assume-unchanged` makes the index overlook a change.
    fn unchanged(&self, top: &Folder, path: &Path, mode: &str, object: &str) -> Option<Item> {
        let item = self.in_working_tree(top, path)?;
        let file_mode = if folder::is_executable(item.mode) { "100755" } else { "100644" };
        let (found_mode, content) = match &item.kind {
            Kind::Link(target) => ("120000", paths::bytes(target).to_vec()),
            Kind::File => (file_mode, top.read(path, MAX_CHANGED_BYTES).ok()?),
            Kind::Folder => return None,
        };
        (found_mode == mode && self.object_format().name(&content) == object).then_some(item)
    }

    fn in_working_tree(&self, top: &Folder, path: &Path) -> Option<Item> {
        top.holder(path).ok()?;
        Item::at(&self.top.join(path)).ok()
    }

    /// Adds the files whose bytes or modes differ from the commit's. If git would still call one
    /// unchanged, as after converting line endings, the working file is used.
    fn convert(
        &self,
        commit: &str,
        missing: &[(&Path, &str)],
        top: &Folder,
        place: &Path,
        files: &mut CommitFiles,
    ) -> Result<()> {
        let paths = Vec::from_iter(missing.iter().map(|(path, _)| *path));
        let working =
            |path: &Path| self.in_working_tree(top, path).filter(|it| it.kind == Kind::File);
        let present = Vec::from_iter(paths.iter().copied().filter(|it| working(it).is_some()));
        self.copy_attributes()?;
        let (unmodified, normalised) = (self.unmodified()?, self.normalised(&present)?);
        let written = files.written.path().join(disk::random_name());
        self.write_out(commit, &paths, &written)?;
        let (filters, folder) =
            (self.filters(&paths)?, Folder::open(&written).doing("read", &written)?);
        for &(path, object) in missing {
            let stored = Item::at(&written.join(path)).doing("read", path)?;
            let (working, filter) = (working(path), filters.get(path));
            let pointer_in = |folder: &Folder| large_file_named_by(&folder.read(path, 1024).ok()?);
            let large = pointer_in(&folder).filter(|_| pointer_in(top).is_none());
            let digest = || top.file(path).and_then(digest_of).ok();
            let is_same = normalised.get(path).is_some_and(|it| it == object)
                || (filter.is_some() && unmodified.get(path).is_some_and(|it| it == object))
                || (large.is_some() && large == digest());
            let fetched = large.and_then(|digest| self.large_file(digest));
            let item = match (working, fetched, filter) {
                _ if stored.kind != Kind::File => stored,
                (Some(working), ..) if is_same => {
                    let trusts_modes = self.settings.switch("core.filemode") != Some(false);
                    let differs = folder::is_executable(working.mode ^ stored.mode);
                    let mode = if differs && trusts_modes { stored.mode } else { working.mode };
                    Item { mode, ..working }
                }
                (_, Some(fetched), _) => Item { mode: stored.mode, ..fetched },
                // A large file that is deleted, or was never fetched, needs no content.
                (working, _, Some(filter))
                    if pointer_in(&folder).is_none() || (large.is_some() && working.is_some()) =>
                {
                    let (path, filter) = (place.join(path), filter.clone());
                    files.filtered.push(Filtered { path, filter, stored: stored.clone(), working });
                    stored
                }
                _ => stored,
            };
            files.items.insert(place.join(path), item);
        }
        Ok(())
    }

    /// Checks out `paths`. Line endings follow the commit's attributes, and no filter runs.
    fn write_out(&self, commit: &str, paths: &[&Path], to: &Path) -> Result<()> {
        self.run(&["-c", "index.sparse=false", "read-tree", commit], b"")?;
        let check_out = ["-c", "index.sparse=false", "checkout-index", "-z", "--stdin"];
        self.run(&check_out, &nul_separated(paths.iter()))?;
        let tree = self.shadow.path().join("tree");
        let moved = std::fs::rename(&tree, to).and_then(|()| std::fs::create_dir(&tree));
        Ok(moved.doing("move", &tree)?)
    }
}

/// What was checked out when a base was captured.
#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    pub commit: String,
    pub branch: Option<String>,
}
