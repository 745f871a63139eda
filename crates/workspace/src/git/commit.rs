//! The files of a commit, taken from the working tree where it still has them.

use std::path::Path;

use bstr::ByteSlice;
use donegate_store::blobs::copy_and_digest;

use super::filters::{Filtered, large_file_named_by};
use super::{Repository, entries, nul_separated, read};
use crate::error::{Doing, Result, WorkspaceError};
use crate::export::Head;
use crate::folder::{self, Folder};
use crate::listing::{Item, Kind, Listing};
use crate::store::Scratch;
use crate::{MAX_CHANGED_BYTES, paths};

/// Paths are from the top of the repository.
pub(crate) struct CommitFiles {
    pub(crate) items: Listing,
    /// Those of `items` that are still as git stores them.
    pub(crate) filtered: Vec<Filtered>,
    /// Holds the files that had to be written out.
    pub(crate) written: Scratch,
}

impl Repository<'_> {
    /// The files of `name` below `prefix`.
    pub(crate) fn files_at(&self, name: &str, prefix: &Path) -> Result<CommitFiles> {
        let mut files = CommitFiles {
            items: Listing::default(),
            filtered: Vec::new(),
            written: self.git.scratch()?,
        };
        self.add_files(name, Path::new(""), prefix, &mut files)?;
        Ok(files)
    }

    /// One regular file of the commit `name`, of at most `limit` bytes.
    pub(crate) fn file_at(&self, name: &str, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let commit = self.resolve(name)?;
        let listed = self
            .run(&["ls-tree", "-z", "--full-tree", &commit, "--", &path.to_string_lossy()], b"")?;
        match entries(&listed).next() {
            None => Ok(None),
            Some((["100644" | "100755", _, object], _)) => {
                let size = self.run(&["cat-file", "-s", object], b"")?;
                if !size.trim().to_str_lossy().parse().is_ok_and(|size: usize| size <= limit) {
                    let cause = format!("in that commit it is over the limit of {limit} bytes");
                    return Err(std::io::Error::other(cause)).doing("read", path);
                }
                self.run(&["cat-file", "blob", object], b"").map(Some)
            }
            Some(_) => Err(std::io::Error::other("it is not a regular file in that commit"))
                .doing("read", path),
        }
    }

    /// `None` before the first commit. Git is asked only where the branch has no file of its own.
    pub(crate) fn head(&self) -> Option<Head> {
        let line =
            |folder, name: &str| Some(read(folder, name).ok()?.trim().to_str().ok()?.to_owned());
        let head = line(&self.own, "HEAD")?;
        let branch = head.strip_prefix("ref: refs/heads/").filter(|name| !name.contains(".."));
        let direct = branch
            .map_or(Some(head.clone()), |name| line(&self.shared, &format!("refs/heads/{name}")));
        let direct =
            direct.filter(|id| id.len() >= 40 && id.bytes().all(|it| it.is_ascii_hexdigit()));
        Some(Head {
            commit: direct.or_else(|| self.resolve("HEAD").ok())?,
            branch: branch.map(Into::into),
        })
    }

    /// Where HEAD left `name`, so that what `name` has gained since is not taken for a removal.
    /// With no history in common, that is `name` itself.
    pub(crate) fn fork_point(&self, name: &str) -> Result<String> {
        let commit = self.resolve(name)?;
        let common =
            self.resolve("HEAD").and_then(|head| self.run(&["merge-base", &commit, &head], b""));
        match common {
            Ok(found) => Ok(found.trim().to_str_lossy().into()),
            Err(WorkspaceError::Git { .. } | WorkspaceError::UnknownRef(_)) => Ok(commit),
            Err(other) => Err(other),
        }
    }

    pub(super) fn resolve(&self, name: &str) -> Result<String> {
        self.furnish_refs()?;
        let commit = format!("{name}^{{commit}}");
        match self.run(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit], b"") {
            Ok(found) => Ok(found.trim().to_str_lossy().into()),
            Err(WorkspaceError::Git { .. }) => Err(WorkspaceError::UnknownRef(name.into())),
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
        for ([mode, _, object], path) in entries(&listed) {
            let placed = place.join(path);
            if !paths::may_be_in_tree(path) || !placed.starts_with(prefix) {
                continue;
            }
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
        if missing.is_empty() {
            Ok(())
        } else {
            self.convert(&commit, &missing, &top, place, files)
        }
    }

    /// Compares bytes, since the index can be told to overlook a change.
    fn unchanged(&self, top: &Folder, path: &Path, mode: &str, object: &str) -> Option<Item> {
        let item = self.in_working_tree(top, path)?;
        let (found_mode, content) = match &item.kind {
            Kind::Link(target) => ("120000", paths::bytes(target).to_vec()),
            Kind::File if folder::is_executable(item.mode) => {
                ("100755", top.read(path, MAX_CHANGED_BYTES).ok()?)
            }
            Kind::File => ("100644", top.read(path, MAX_CHANGED_BYTES).ok()?),
            Kind::Folder => return None,
        };
        (found_mode == mode && self.object_format().name(&content) == object).then_some(item)
    }

    fn in_working_tree(&self, top: &Folder, path: &Path) -> Option<Item> {
        top.holder(path).ok()?;
        Item::at(&self.top.join(path)).ok()
    }

    /// Adds the files whose bytes or modes are not the commit's. Where git would call one
    /// unchanged all the same, it is the working one.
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
        self.furnish_attributes()?;
        let (unmodified, normalised) = (self.unmodified()?, self.normalised(&present)?);
        let written = files.written.path().join(crate::store::random_name());
        self.write_out(commit, &paths, &written)?;
        let (filters, folder) =
            (self.filters(&paths)?, Folder::open(&written).doing("read", &written)?);
        for &(path, object) in missing {
            let stored = Item::at(&written.join(path)).doing("read", path)?;
            let (working, filter) = (working(path), filters.get(path));
            let pointer_in = |folder: &Folder| large_file_named_by(&folder.read(path, 1024).ok()?);
            let large = pointer_in(&folder).filter(|_| pointer_in(top).is_none());
            let digest = || top.file(path).and_then(|it| copy_and_digest(it, std::io::sink())).ok();
            let is_same = normalised.get(path).is_some_and(|it| it == object)
                || (filter.is_some() && unmodified.get(path).is_some_and(|it| it == object))
                || (large.is_some() && large == digest());
            let fetched = large.and_then(|digest| self.large_file(digest));
            let item = match (working, fetched, filter) {
                _ if stored.kind != Kind::File => stored,
                (Some(working), ..) if is_same => {
                    let trusts_modes = self.settings.switch("core.filemode") != Some(false);
                    let differs = folder::is_executable(working.mode ^ stored.mode);
                    Item {
                        mode: if differs && trusts_modes { stored.mode } else { working.mode },
                        ..working
                    }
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

    /// A checkout converts line endings by the commit's own attributes, and knows no filter.
    fn write_out(&self, commit: &str, paths: &[&Path], to: &Path) -> Result<()> {
        self.run(&["-c", "index.sparse=false", "read-tree", commit], b"")?;
        let check_out = ["-c", "index.sparse=false", "checkout-index", "-z", "--stdin"];
        self.run(&check_out, &nul_separated(paths.iter()))?;
        let tree = self.stand_in.path().join("tree");
        std::fs::rename(&tree, to).and_then(|()| std::fs::create_dir(&tree)).doing("move", &tree)
    }
}
