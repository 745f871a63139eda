//! The one walk of a source.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::admission::{self, Admission, ENVIRONMENT_DEPTH};
use super::error::{Doing, Excess, Result, WorkspaceError};
use super::folder::{Folder, present};
use super::git::{Git, Repository};
use super::hidden::{self, Hidden};
use super::ignore::{IgnoreRules, MAX_RULES_BYTES};
use super::lister::{Ahead, Entry, Listed, Lister};
use super::listing::{Item, Kind, Listing};
use super::paths::{self, PathMap};
use super::{MAX_SOURCE_BYTES, MAX_SOURCE_FILES};

/// A source can have any number of ignored files, and only a few are ever named.
const MOST_LEFT_OUT: usize = 1000;

/// How a source is to be read.
pub(super) struct Scanner<'a> {
    pub(super) source: &'a Path,
    pub(super) git: &'a Git,
    pub(super) rules: IgnoreRules,
    /// Whether the source's own ignore files add to `rules`.
    pub(super) learns_rules: bool,
    pub(super) hidden: Hidden,
    pub(super) admission: Admission,
    pub(super) tracked: HashSet<OsString>,
}

/// What a source holds, without any `.git`.
#[derive(Clone)]
pub(super) struct Scan {
    pub(super) listing: Listing,
    pub(super) rules: IgnoreRules,
    pub(super) hidden: Hidden,
    pub(super) included: Vec<String>,
    pub(super) notes: Notes,
}

/// Each holds the topmost paths of its kind.
#[derive(Clone, Default)]
pub(super) struct Notes {
    /// Ignored, and in the base.
    pub(super) ignored: PathMap<()>,
    /// Ignored or secret by its name, and absent unless `workspace.include` names it.
    pub(super) left_out: Vec<PathBuf>,
    pub(super) unreadable: PathMap<()>,
    pub(super) hidden: Vec<PathBuf>,
}

/// What holds for the entries of a folder that are not tracked.
#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Project,
    /// They are ignored, and come in.
    Admitted,
    /// They are ignored, and stay out unless something vouches for them. The folder lies this deep
    /// in the topmost ignored one.
    Ignored(usize),
}

struct Walk<'a> {
    scanner: Scanner<'a>,
    /// The folders above tracked files.
    tracked_folders: HashSet<OsString>,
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
        let (tracked_folders, items, bulk, notes) = Default::default();
        let mut walk = Walk { scanner: self, tracked_folders, lister, items, bulk, notes };
        add_folders(&mut walk.tracked_folders, walk.scanner.tracked.iter().map(Path::new));
        walk.folder(root, Path::new(""), top, Inside::Project)?;
        let Walk { scanner: Scanner { rules, hidden, admission, .. }, items, notes, .. } = walk;
        let mut listing = items.into_iter().collect();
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
        inside: Inside,
    ) -> Result<()> {
        Excess::check_depth(path)?;
        let entries = self.readable(path, listed)?.unwrap_or_default();
        let in_project = inside == Inside::Project;
        let is_repository = entries.iter().any(|it| it.name == ".git");
        if in_project && is_repository && !path.as_os_str().is_empty() {
            self.track_nested(path)?;
        }
        for Entry { name, .. } in entries.iter().filter(|_| inside != Inside::Admitted) {
            self.scanner.admission.learn(folder, path, name, in_project);
            if in_project && self.scanner.learns_rules && IgnoreRules::learns_from(name) {
                let content = || folder.read(name.as_ref(), MAX_RULES_BYTES);
                let learnt = self.scanner.rules.learn(&path.join(name), content);
                self.readable(&path.join(name), learnt)?;
            }
        }
        // The environments of another checkout are of no use to this one.
        let inside = match inside {
            Inside::Ignored(_) if is_repository => Inside::Ignored(ENVIRONMENT_DEPTH),
            inside => inside,
        };
        let mut entries = entries.into_iter().filter(|it| !paths::is_git_name(&it.name));
        entries.try_for_each(|entry| self.entry(folder, path, entry, inside))
    }

    fn entry(&mut self, folder: &Folder, above: &Path, entry: Entry, around: Inside) -> Result<()> {
        let Entry { name, found, inside: listed } = entry;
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
        let inside = if tracked { Inside::Project } else { self.standing(&path, &item, around) };
        let is_absent = matches!(inside, Inside::Ignored(_));
        let is_deep_in_absent = is_absent && around != Inside::Project;
        let is_secret = !(tracked || is_folder || is_deep_in_absent)
            && hidden::looks_secret(&path, inside != Inside::Project)
            && !self.scanner.admission.is_named(&path);
        if is_secret {
            self.scanner.hidden.add(path.clone());
            self.notes.hidden.push(path.clone());
        }
        if is_secret || (is_absent && !(is_folder && self.is_worth_entering(&path, inside))) {
            self.leave_out(path, is_folder);
            return Ok(());
        }
        self.bulk.add(&path, item.stamp.size)?;
        item.counts = !is_folder && inside == Inside::Project;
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
        } else if around == Inside::Project && inside != Inside::Project {
            self.notes.ignored.insert(path, ());
        }
        Ok(())
    }

    /// How an untracked path stands, and so all that it holds.
    fn standing(&self, path: &Path, item: &Item, around: Inside) -> Inside {
        let Scanner { rules, admission, .. } = &self.scanner;
        match around {
            Inside::Project if !rules.ignores(path, item.kind == Kind::Folder) => around,
            Inside::Admitted => around,
            _ if admission.admits(path, item, around == Inside::Project) => Inside::Admitted,
            Inside::Project => Inside::Ignored(0),
            Inside::Ignored(depth) => Inside::Ignored(depth + 1),
        }
    }

    fn is_worth_entering(&self, folder: &Path, inside: Inside) -> bool {
        matches!(inside, Inside::Ignored(depth) if depth < ENVIRONMENT_DEPTH)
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
            Err(error) => Err(error).doing("read", &self.scanner.source.join(path)),
        }
    }

    /// A submodule's files become plain files of the base, and those it tracks always count.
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
        let mut bulk = Bulk { files: MAX_SOURCE_FILES - 1, bytes: 0 };
        bulk.add("last".as_ref(), 0).unwrap();
        let refusal = bulk.add("cache/more".as_ref(), 0).unwrap_err().to_string();
        assert!(refusal.contains("2000000 files") && refusal.contains("cache/more"), "{refusal}");
    }
}
