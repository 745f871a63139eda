//! Reads a patch, in git's format or as a plain unified diff, into a change set.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use diffy::binary::BinaryPatch;
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchKind, PatchSet};

use super::binary;
use crate::base::{Base, Contents};
use crate::change_set::{Change, ChangeSet, Tally};
use crate::disk::paths;
use crate::error::{OverLimit, PatchError, PathError};
use crate::limits::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES};

type Result<T, E = PatchError> = std::result::Result<T, E>;

impl Base {
    /// The change set that `patch` describes. Hunks may have moved, but must match exactly.
    pub fn tree_from_patch(&self, patch: &[u8]) -> Result<ChangeSet> {
        if patch.len() as u64 > 2 * MAX_CHANGED_BYTES {
            return Err(OverLimit::Bytes { largest: "the patch itself".into() }.into());
        }
        let patch = as_written(patch);
        if patch.starts_with(b"\x1b[") {
            let cause = "it has colour codes, which `--no-color` leaves out";
            return Err(PatchError::Invalid(cause.into()));
        }
        let is_git = patch.lines().any(|line| line.starts_with(b"diff --git "));
        let (contents, (changes, tally)) = (self.contents()?, Default::default());
        let mut reader = Reader { base: self, contents, changes, tally, is_git };
        if !patch.trim().is_empty() {
            let options = if is_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
            // The files are counted first, since storing each one waits for an fsync.
            let files = PatchSet::parse_bytes(&patch, options).take(MAX_CHANGED_FILES + 1);
            let files = files.collect::<Result<Vec<_>, _>>();
            let files = files.map_err(|error| PatchError::Invalid(error.to_string()))?;
            if let Some(extra) = files.get(MAX_CHANGED_FILES) {
                let (from, to) = reader.ends(extra)?;
                return Err(OverLimit::Files { example: to.or(from).unwrap_or_default() }.into());
            }
            files.iter().try_for_each(|file| reader.add(file))?;
        }
        reader.finish()
    }
}

/// Undoes what an editor adds on saving: a byte-order mark, and CRLF even on the headers.
fn as_written(patch: &[u8]) -> Cow<'_, [u8]> {
    let patch = patch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(patch);
    let is_header = |line: &&[u8]| line.starts_with(b"diff ") || line.starts_with(b"--- ");
    match patch.lines_with_terminator().find(is_header) {
        Some(header) if header.ends_with(b"\r\n") => patch.replace("\r\n", "\n").into(),
        _ => patch.into(),
    }
}

fn unfit(path: &Path, problem: &str) -> PatchError {
    PatchError::Invalid(format!("`{}` {problem}", path.display()))
}

struct Reader<'a> {
    base: &'a Base,
    contents: Contents,
    changes: ChangeSet,
    tally: Tally,
    is_git: bool,
}

impl Reader<'_> {
    fn held(&self, path: &Path) -> &Change {
        self.changes.over(&self.base.record().files, path)
    }

    fn add(&mut self, file: &FilePatch<[u8]>) -> Result<()> {
        let (from, to) = self.ends(file)?;
        let Some(path) = to.as_ref().or(from.as_ref()) else { return Ok(()) };
        // Git's renames and copies start from the files as they were before the whole patch.
        let is_move = file.operation().is_rename() || file.operation().is_copy();
        let original = from.as_deref().and_then(|from| self.base.get(from)).filter(|_| is_move);
        let old = original.or(from.as_deref().map(|from| self.held(from)));
        let old = old.unwrap_or(&Change::Deleted).clone();
        match &from {
            Some(from) if old == Change::Deleted => {
                return Err(unfit(from, "is not among the files"));
            }
            None if *self.held(path) != Change::Deleted => {
                return Err(unfit(path, "exists already"));
            }
            _ => {}
        }
        let content = self.contents.bytes(from.as_ref().unwrap_or(path), &old)?;
        let new = patched(file.patch(), &content, path)?;
        self.tally.add(path, new.len() as u64)?;
        if to.is_none() && !new.is_empty() {
            return Err(unfit(path, "holds more than the patch deletes"));
        }
        let vacated = from.as_ref().filter(|_| !file.operation().is_copy());
        if let Some(from) = vacated.filter(|from| *self.held(from) == old) {
            self.changes.0.insert(from.clone(), Change::Deleted);
        }
        if let Some(to) = to {
            let held = self.put(&to, file.new_mode(), &old, &new)?;
            self.changes.0.insert(to, held);
        }
        Ok(())
    }

    fn put(
        &self,
        path: &Path,
        mode: Option<&FileMode>,
        old: &Change,
        new: &[u8],
    ) -> Result<Change> {
        let executable = match (mode, old) {
            (Some(FileMode::Gitlink), _) => {
                return Err(unfit(path, "is a submodule, whose files a patch does not hold"));
            }
            (Some(FileMode::Symlink), _) | (None, Change::Link { .. }) => {
                let is_target = !new.is_empty() && !new.contains(&0);
                let link =
                    is_target.then(|| Change::Link { target: paths::from_bytes(new).into() });
                return link.ok_or_else(|| unfit(path, "is a link to nothing"));
            }
            (None, Change::File { executable, .. }) => *executable,
            (mode, _) => mode == Some(&FileMode::Executable),
        };
        Ok(Change::File { blob: self.base.blobs().put(new)?, executable })
    }

    /// The path that a file's patch reads, and the one that it writes.
    fn ends(&self, file: &FilePatch<[u8]>) -> Result<(Option<PathBuf>, Option<PathBuf>)> {
        Ok(match file.operation() {
            FileOperation::Create(name) => (None, Some(self.path(self.unlabelled(name, b"b/"))?)),
            FileOperation::Delete(name) => (Some(self.path(self.unlabelled(name, b"a/"))?), None),
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                (Some(self.path(from)?), Some(self.path(to)?))
            }
            FileOperation::Modify { original, modified } => {
                let path = self.path(self.modified_name(original, modified))?;
                // `diff -N` marks an absent side only by an empty range.
                let text = file.patch().as_text().filter(|_| !self.is_git);
                let hunks = text.map_or(&[][..], |text| text.hunks());
                let creates = matches!(hunks, [only] if only.old_range().end() == 0)
                    && *self.held(&path) == Change::Deleted;
                let deletes = matches!(hunks, [only] if only.new_range().end() == 0);
                ((!creates).then(|| path.clone()), (!deletes).then_some(path))
            }
        })
    }

    /// Two names that differ only in their first folder are labelled with it, as `a/` and `b/` are.
    fn modified_name<'n>(&self, original: &'n [u8], modified: &'n [u8]) -> &'n [u8] {
        match (original.split_once_str("/"), modified.split_once_str("/")) {
            (Some((a, old)), Some((b, new))) if a != b && old == new && !b.is_empty() => new,
            _ if self.exists(original) && !self.exists(modified) => original,
            _ => self.unlabelled(modified, b"b/"),
        }
    }

    fn unlabelled<'n>(&self, name: &'n [u8], label: &[u8]) -> &'n [u8] {
        let rest = name.strip_prefix(label);
        rest.filter(|rest| self.is_git || self.exists(rest) || !self.exists(name)).unwrap_or(name)
    }

    fn exists(&self, name: &[u8]) -> bool {
        self.path(name).is_ok_and(|path| *self.held(&path) != Change::Deleted)
    }

    fn path(&self, name: &[u8]) -> Result<PathBuf> {
        let path = paths::from_bytes(name.strip_prefix(b"./").unwrap_or(name));
        if !paths::may_be_changed(path) {
            return Err(PathError::Forbidden(path.into()).into());
        }
        paths::check_depth(path)?;
        let record = self.base.record();
        let path = match path.strip_prefix(&record.rules.prefix) {
            Ok(inside) if self.is_git && paths::stays_inside(inside) => inside,
            _ => path,
        };
        if record.hidden.covers(path) {
            return Err(PathError::Hidden(path.into()).into());
        }
        Ok(path.into())
    }

    fn finish(mut self) -> Result<ChangeSet> {
        let files = &self.base.record().files;
        self.changes.0.retain(|path, held| held != files.at(path));
        let exists = |path: &Path| *self.held(path) != Change::Deleted;
        for path in self.changes.0.keys().filter(|path| exists(path)) {
            if paths::parents(path).any(exists) {
                return Err(unfit(path, "lies beyond a link or a file"));
            }
            if files.under(path).any(|(below, _)| below != path && exists(below)) {
                return Err(unfit(path, "is a folder"));
            }
        }
        Ok(self.changes)
    }
}

fn patched(patch: &PatchKind<[u8]>, old: &[u8], path: &Path) -> Result<Vec<u8>> {
    let mismatch = || unfit(path, "does not match the patch, or has it already");
    match patch {
        PatchKind::Text(hunks) => diffy::apply_bytes(old, hunks).map_err(|_| mismatch()),
        PatchKind::Binary(BinaryPatch::Marker) => {
            Err(unfit(path, "is binary, and the patch lacks its content"))
        }
        PatchKind::Binary(BinaryPatch::Full { forward, reverse }) => {
            let new = binary::apply(forward, old).ok_or_else(mismatch)?;
            // A literal fits any file, so only the reverse block shows that it is for this one.
            (binary::apply(reverse, &new).as_deref() == Some(old))
                .then_some(new)
                .ok_or_else(mismatch)
        }
    }
}
