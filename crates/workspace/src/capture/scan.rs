//! Walks a source and decides which paths the base includes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::Result;
use super::lister::{Entry, Listed, Lister, Prelisted};
use crate::disk::{Folder, paths, present};
use crate::error::{CaptureError, StorageError};
use crate::git::{Git, Repository};
use crate::limits::{MAX_SOURCE_BYTES, MAX_SOURCE_FILES};
use crate::listing::{
    Admission, ENVIRONMENT_DEPTH, Hidden, IgnoreRules, Item, Kind, Listing, MAX_RULES_BYTES, Notes,
    SETTINGS_FILE, Scan, admission, hidden, is_scratch,
};

/// A source can have any number of ignored files, and only a few are ever named.
const MOST_LEFT_OUT: usize = 1000;

pub(crate) struct Scanner<'a> {
    pub(crate) source: &'a Path,
    pub(crate) git: &'a Git,
    pub(crate) rules: IgnoreRules,
    /// Whether the source's own ignore files add to `rules`.
    pub(super) learns_rules: bool,
    pub(crate) hidden: Hidden,
    /// Whether the source's settings files add to `hidden`.
    pub(super) learns_hidden: bool,
    pub(crate) admission: Admission,
    pub(crate) tracked: HashSet<OsString>,
}

/// How the untracked entries of a folder are treated.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Project,
    /// Ignored, but included in the base.
    Admitted,
    /// Ignored, and left out unless [`Admission`] names them. Holds the depth of the folder below
    /// the topmost ignored one.
    Ignored(usize),
}

struct Walk<'a> {
    scanner: Scanner<'a>,
    tracked_folders: HashSet<OsString>,
    lister: Lister,
    items: Vec<(PathBuf, Item)>,
    total: SourceSize,
    notes: Notes,
}

/// Enforces the source limits during the walk, before anything is copied.
#[derive(Default)]
struct SourceSize {
    files: usize,
    bytes: u64,
}

impl SourceSize {
    fn add(&mut self, path: &Path, size: u64) -> Result<()> {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(size));
        if self.files > MAX_SOURCE_FILES || self.bytes > MAX_SOURCE_BYTES {
            return Err(CaptureError::SourceTooLarge(path.into()));
        }
        Ok(())
    }
}

impl Scanner<'_> {
    pub(crate) fn scan(self, root: &Folder) -> Result<Scan> {
        let prelisted = Prelisted::of(root, &self.hidden);
        self.scan_listed(root, prelisted)
    }

    pub(super) fn scan_listed(self, root: &Folder, prelisted: Prelisted) -> Result<Scan> {
        let Prelisted { lister, top } = prelisted;
        let (tracked_folders, items, total, notes) = Default::default();
        let mut walk = Walk { scanner: self, tracked_folders, lister, items, total, notes };
        add_folders(&mut walk.tracked_folders, walk.scanner.tracked.iter().map(Path::new));
        walk.folder(root, Path::new(""), top, Status::Project)?;
        let Walk {
            scanner: Scanner { rules, hidden, learns_hidden, admission, .. },
            items,
            notes,
            ..
        } = walk;
        let mut listing: Listing = items.into_iter().collect();
        if learns_hidden {
            // A settings file may name hidden tests that the walk had passed.
            listing.retain(|path, _| !hidden.covers(path));
        }
        admission::drop_orphaned_bytecode(&mut listing);
        Ok(Scan { listing, rules, hidden, included: admission.included().into(), notes })
    }
}

fn add_folders<'a>(folders: &mut HashSet<OsString>, files: impl Iterator<Item = &'a Path>) {
    for file in files {
        for folder in paths::parents(file).map(Path::as_os_str) {
            if folders.contains(folder) || !folders.insert(folder.into()) {
                break;
            }
        }
    }
}

impl Walk<'_> {
    fn folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        listed: Listed,
        inside: Status,
    ) -> Result<()> {
        paths::check_depth(path)?;
        let entries = self.readable(path, listed)?.unwrap_or_default();
        let in_project = inside == Status::Project;
        let is_repository = entries.iter().any(|it| it.name == ".git");
        if in_project && is_repository && !path.as_os_str().is_empty() {
            self.track_nested(path)?;
        }
        if in_project
            && self.scanner.learns_hidden
            && entries.iter().any(|it| it.name == SETTINGS_FILE)
        {
            self.scanner.hidden.learn(self.scanner.source, folder, path);
        }
        for Entry { name, .. } in entries.iter().filter(|_| inside != Status::Admitted) {
            self.scanner.admission.learn(folder, path, name, in_project);
            if in_project && self.scanner.learns_rules && IgnoreRules::learns_from(name) {
                let content = || folder.read(name.as_ref(), MAX_RULES_BYTES);
                let learnt = self.scanner.rules.learn(&path.join(name), content);
                self.readable(&path.join(name), learnt)?;
            }
        }
        // Virtual environments inside another repository are of no use to this one.
        let inside = match inside {
            Status::Ignored(_) if is_repository => Status::Ignored(ENVIRONMENT_DEPTH),
            inside => inside,
        };
        let mut entries = entries.into_iter().filter(|it| !paths::is_git_name(&it.name));
        entries.try_for_each(|entry| self.entry(folder, path, entry, inside))
    }

    fn entry(&mut self, folder: &Folder, above: &Path, entry: Entry, around: Status) -> Result<()> {
        let Entry { name, found, inside: listed } = entry;
        let path = above.join(&name);
        if self.scanner.hidden.covers(&path) {
            self.notes.hidden.push(path);
            return Ok(());
        }
        let Some(Some(mut item)) = self.readable(&path, found)? else { return Ok(()) };
        let is_folder = item.kind == Kind::Folder;
        let tracked = !is_folder && self.scanner.tracked.contains(path.as_os_str());
        let by_tool = is_folder
            && around == Status::Project
            && self.is_untracked(&path)
            && is_scratch(folder, Path::new(&name));
        let inside =
            if tracked { Status::Project } else { self.status(&path, &item, around, by_tool) };
        let is_absent = matches!(inside, Status::Ignored(_));
        let is_deep_in_absent = is_absent && around != Status::Project;
        let is_secret = !(tracked || is_folder || is_deep_in_absent)
            && hidden::looks_secret(&path, inside != Status::Project)
            && !self.scanner.admission.is_named(&path);
        if is_secret {
            self.scanner.hidden.add(path.clone());
            self.notes.hidden.push(path.clone());
        }
        if is_secret || (is_absent && !(is_folder && self.is_worth_entering(&path, inside))) {
            self.leave_out(path, is_folder);
            return Ok(());
        }
        self.total.add(&path, item.stamp.size)?;
        item.counts = !is_folder && inside == Status::Project;
        let (items, left_out) = (self.items.len(), self.notes.left_out.len());
        if !is_folder {
            self.items.push((path.clone(), item));
        } else if let Some(child) = self.readable(&path, folder.folder(name.as_ref()))? {
            self.items.push((path.clone(), item));
            let listed = listed.unwrap_or_else(|| self.lister.list(&child));
            self.folder(&child, &path, listed, inside)?;
        }
        if is_absent && self.items.len() <= items + 1 {
            self.items.truncate(items);
            self.notes.left_out.truncate(left_out);
            self.leave_out(path, true);
        } else if around == Status::Project && inside != Status::Project {
            self.notes.ignored.insert(path, ());
        }
        Ok(())
    }

    /// Whether git tracks some of the source, and nothing at or in this folder.
    fn is_untracked(&self, folder: &Path) -> bool {
        let (tracked, folder) = (&self.scanner.tracked, folder.as_os_str());
        !(tracked.is_empty() || tracked.contains(folder) || self.tracked_folders.contains(folder))
    }

    /// The status of an untracked path, which its content inherits.
    fn status(&self, path: &Path, item: &Item, around: Status, by_tool: bool) -> Status {
        let Scanner { rules, admission, .. } = &self.scanner;
        match around {
            Status::Project if !by_tool && !rules.ignores(path, item.kind == Kind::Folder) => {
                around
            }
            Status::Admitted | Status::Ignored(_) if admission.withholds(path, item) => {
                Status::Ignored(ENVIRONMENT_DEPTH)
            }
            Status::Admitted => around,
            _ if admission.admits(path, item, around == Status::Project) => Status::Admitted,
            Status::Project => Status::Ignored(0),
            Status::Ignored(depth) => Status::Ignored(depth + 1),
        }
    }

    fn is_worth_entering(&self, folder: &Path, inside: Status) -> bool {
        matches!(inside, Status::Ignored(depth) if depth < ENVIRONMENT_DEPTH)
            || self.tracked_folders.contains(folder.as_os_str())
            || self.scanner.admission.leads_into(folder)
    }

    fn leave_out(&mut self, path: PathBuf, is_folder: bool) {
        let is_cache = |folder: &Path| self.scanner.rules.is_cache(folder, true);
        if self.notes.left_out.len() < MOST_LEFT_OUT
            && !self.scanner.rules.is_cache(&path, is_folder)
            && !paths::parents(&path).any(is_cache)
        {
            self.notes.left_out.push(path);
        }
    }

    /// `None` for a path that has vanished, or that the user may not read.
    fn readable<T>(&mut self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        match present(result) {
            Ok(found) => Ok(found),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.notes.unreadable.insert(path.into(), ());
                Ok(None)
            }
            Err(error) => {
                Err(StorageError::io("read", &self.scanner.source.join(path), error).into())
            }
        }
    }

    /// A submodule's files are files of the base, and those it tracks always count.
    fn track_nested(&mut self, path: &Path) -> Result<()> {
        if let Some(nested) = Repository::at(self.scanner.git, &self.scanner.source.join(path))? {
            let tracked = Vec::from_iter(nested.tracked()?.iter().map(|(file, _)| path.join(file)));
            add_folders(&mut self.tracked_folders, tracked.iter().map(PathBuf::as_path));
            self.scanner.tracked.extend(tracked.into_iter().map(OsString::from));
            let place = self.scanner.rules.prefix.join(path);
            for text in nested.excludes()?.iter().filter(|_| self.scanner.learns_rules) {
                self.scanner.rules.add(&place, text);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_file_past_the_limit_is_named() {
        let mut total = SourceSize { files: MAX_SOURCE_FILES - 1, bytes: 0 };
        total.add("last".as_ref(), 0).unwrap();
        let refusal = total.add("cache/more".as_ref(), 0).unwrap_err().to_string();
        assert!(refusal.contains("2000000 files") && refusal.contains("cache/more"), "{refusal}");
    }
}
