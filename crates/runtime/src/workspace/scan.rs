//! The one walk of a source.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::error::{Doing, Excess, Result, WorkspaceError};
use super::folder::{Folder, present};
use super::git::{Git, Repository};
use super::hidden::{self, Hidden};
use super::ignore::{IgnoreRules, MAX_RULES_BYTES};
use super::lister::{Ahead, Entry, Listed, Lister};
use super::listing::{Item, Kind, Listing};
use super::paths::{self, PathMap};
use super::{MAX_SOURCE_BYTES, MAX_SOURCE_FILES};

/// How a source is to be read.
pub(super) struct Scanner<'a> {
    pub(super) source: &'a Path,
    pub(super) git: &'a Git,
    pub(super) rules: IgnoreRules,
    /// Whether the source's own ignore files add to `rules`.
    pub(super) learns_rules: bool,
    pub(super) hidden: Hidden,
    pub(super) tracked: HashSet<OsString>,
}

/// What a source holds, without any `.git`.
pub(super) struct Scan {
    pub(super) listing: Listing,
    pub(super) rules: IgnoreRules,
    pub(super) hidden: Hidden,
    pub(super) notes: Notes,
}

/// Each holds the topmost paths of its kind.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) ignored: PathMap<()>,
    pub(super) unreadable: PathMap<()>,
    pub(super) hidden: Vec<PathBuf>,
}

struct Walk<'a> {
    scanner: Scanner<'a>,
    lister: Lister,
    items: Vec<(PathBuf, Item)>,
    bulk: Bulk,
    notes: Notes,
}

/// Holds a source to the limits while it is listed, before any of it is copied.
#[derive(Default)]
struct Bulk {
    files: usize,
    bytes: u64,
}

impl Bulk {
    fn add(&mut self, path: &Path, size: u64) -> Result<()> {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(size));
        if self.files > MAX_SOURCE_FILES || self.bytes > MAX_SOURCE_BYTES {
            return Err(WorkspaceError::SourceTooLarge(path.into()));
        }
        Ok(())
    }
}

impl Scanner<'_> {
    pub(super) fn scan(self, root: &Folder) -> Result<Scan> {
        let ahead = Ahead::of(root, &self.hidden);
        self.scan_listed(root, ahead)
    }

    pub(super) fn scan_listed(self, root: &Folder, Ahead { lister, top }: Ahead) -> Result<Scan> {
        let (items, bulk, notes) = Default::default();
        let mut walk = Walk { scanner: self, lister, items, bulk, notes };
        walk.folder(root, Path::new(""), top, false)?;
        let Walk { scanner: Scanner { rules, hidden, .. }, items, notes, .. } = walk;
        Ok(Scan { listing: items.into_iter().collect(), rules, hidden, notes })
    }
}

impl Walk<'_> {
    fn folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        listed: Listed,
        ignored: bool,
    ) -> Result<()> {
        Excess::check_depth(path)?;
        let entries = self.readable(path, listed)?.unwrap_or_default();
        for Entry { name, .. } in entries.iter().filter(|_| !ignored) {
            if name == ".git" && !path.as_os_str().is_empty() {
                self.track_nested(path)?;
            } else if self.scanner.learns_rules && IgnoreRules::learns_from(name) {
                let content = || folder.read(name.as_ref(), MAX_RULES_BYTES);
                let learnt = self.scanner.rules.learn(&path.join(name), content);
                self.readable(&path.join(name), learnt)?;
            }
        }
        let mut entries = entries.into_iter().filter(|it| !paths::is_git_name(&it.name));
        entries.try_for_each(|entry| self.entry(folder, path, entry, ignored))
    }

    fn entry(
        &mut self,
        folder: &Folder,
        above: &Path,
        entry: Entry,
        in_ignored: bool,
    ) -> Result<()> {
        let Entry { name, found, inside } = entry;
        let path = above.join(&name);
        if self.scanner.hidden.covers(&path) {
            self.notes.hidden.push(path);
            return Ok(());
        }
        let Some(Some(mut item)) = self.readable(&path, found)? else {
            return Ok(());
        };
        let is_folder = item.kind == Kind::Folder;
        let tracked = !is_folder && self.scanner.tracked.contains(path.as_os_str());
        let ignored = !tracked && (in_ignored || self.scanner.rules.ignores(&path, is_folder));
        if !tracked && !is_folder && hidden::looks_secret(&path, ignored) {
            self.scanner.hidden.add(path.clone());
            self.notes.hidden.push(path);
            return Ok(());
        }
        self.bulk.add(&path, item.stamp.size)?;
        if ignored && !in_ignored {
            self.notes.ignored.insert(path.clone(), ());
        }
        if !is_folder {
            item.counts = !ignored;
            self.items.push((path, item));
        } else if let Some(child) = self.readable(&path, folder.folder(name.as_ref()))? {
            self.items.push((path.clone(), item));
            let listed = inside.unwrap_or_else(|| self.lister.list(&child));
            self.folder(&child, &path, listed, ignored)?;
        }
        Ok(())
    }

    /// `None` for a path that has vanished, or that the user may not read.
    fn readable<T>(&mut self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        match present(result) {
            Ok(found) => Ok(found),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.notes.unreadable.insert(path.into(), ());
                Ok(None)
            }
            Err(error) => Err(error).doing("read", &self.scanner.source.join(path)),
        }
    }

    /// A submodule's files become plain files of the base, and those it tracks always count.
    fn track_nested(&mut self, path: &Path) -> Result<()> {
        if let Some(nested) = Repository::at(self.scanner.git, &self.scanner.source.join(path))? {
            let tracked = nested.tracked()?;
            self.scanner.tracked.extend(tracked.iter().map(|(file, _)| path.join(file).into()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_file_past_the_limit_is_named() {
        let mut bulk = Bulk { files: MAX_SOURCE_FILES - 1, bytes: 0 };
        bulk.add("last".as_ref(), 0).unwrap();
        let refusal = bulk.add("cache/more".as_ref(), 0).unwrap_err().to_string();
        assert!(refusal.contains("2000000 files") && refusal.contains("cache/more"), "{refusal}");
    }
}
