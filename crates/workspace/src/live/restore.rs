//! Fills an upper layer before its sandbox starts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use donegate_sandbox::View;

use super::lower::Lower;
use super::scan::{Seen, WithGit, Written};
use super::shelf::UPPER;
use super::stat_cache::StatCache;
use crate::base::{Target, Writer};
use crate::change_set::{Change, ChangeSet, Files};
use crate::disk::{Folder, PathMap, make_folder, paths, present, remove};
use crate::error::{IoContext, Result, StorageError};

/// A change set has no empty folders, but git requires these two.
const GIT_FOLDERS: [&str; 2] = ["objects", "refs"];

/// Deletions that the upper layer's file system could not mark.
pub(super) struct Unmarked(Vec<PathBuf>);

/// Writes the upper layer so that the workspace holds `wanted`. Files from a shelf that already
/// match keep their mtimes, so that an incremental build goes on where it stopped.
pub(super) fn restore(
    lower: &Lower,
    scratch: &Path,
    wanted: &WithGit<ChangeSet>,
    gone: &PathMap<()>,
) -> Result<Unmarked> {
    let upper = scratch.join(UPPER);
    if !upper.is_dir() {
        make_folder(&upper, 0o755).doing("create", &upper)?;
    }
    let mut writer = Writer::new(&upper, Target::Upper, &lower.contents);
    let mut unmarked = Vec::new();
    for path in gone.keys().filter(|path| !wanted.files.0.has_under(path)) {
        if !writer.white_out(path)? {
            unmarked.push(path.clone());
        }
    }
    let (scan, initial) = (lower.scan(&View::Overlay { upper: upper.clone() })?, lower.initial());
    let files = (&wanted.files, &scan.seen.files, initial.files);
    for (changes, seen, initial) in [files, (&wanted.git, &scan.seen.git, initial.git)] {
        let mut stale = stale(&scan, seen, changes, initial)?;
        // A submodule's `.git` went with its folder, if a file has taken that folder's place.
        let is_file = |path: &Path| wanted.files.get(path).is_some_and(|it| *it != Change::Deleted);
        stale.retain(|path, _| !(paths::is_in_git(path) && paths::parents(path).any(is_file)));
        for path in deletions(lower, &stale, changes, initial) {
            if !initial.has_under(path) {
                writer.clear(path)?;
            } else if !writer.white_out(path)? {
                unmarked.push(path.to_owned());
            }
        }
        stale.iter().try_for_each(|(path, held)| writer.put(path, held))?;
    }
    for (head, _) in wanted.git.changes().filter(|(_, held)| **held != Change::Deleted) {
        if let Some(git) = head.parent().filter(|_| head.ends_with(".git/HEAD")) {
            GIT_FOLDERS.iter().try_for_each(|name| writer.folder(&git.join(name)))?;
        }
    }
    Ok(Unmarked(unmarked))
}

/// The paths that do not hold what they should yet.
fn stale(
    scan: &Written,
    seen: &PathMap<Seen>,
    changes: &ChangeSet,
    initial: &Files,
) -> Result<Files> {
    let (mut stale, mut cache) = (changes.0.clone(), StatCache::default());
    for (path, seen) in seen.iter() {
        let wanted = changes.over(initial, path);
        if cache.held(scan, path, seen)? == *wanted {
            stale.remove(path);
        } else {
            stale.insert(path.clone(), wanted.clone());
        }
    }
    Ok(stale)
}

/// As in `apply`, a folder is deleted with its last file: Python would import an empty one.
fn deletions<'a>(
    lower: &Lower,
    stale: &'a Files,
    changes: &ChangeSet,
    initial: &Files,
) -> Vec<&'a Path> {
    let remains = |path: &Path| *changes.over(initial, path) != Change::Deleted;
    let is_emptied = |folder: &Path| {
        let marks_git =
            GIT_FOLDERS.iter().any(|name| folder.ends_with(Path::new(".git").join(name)));
        let is_needed = marks_git && remains(&folder.with_file_name("HEAD"));
        !is_needed
            && !lower.base.record().ignored.has_under(folder)
            && !changes.0.under(folder).chain(initial.under(folder)).any(|(path, _)| remains(path))
    };
    let (mut deletions, mut emptied) = (Vec::<&Path>::new(), HashMap::new());
    for (path, _) in stale.iter().filter(|(_, held)| **held == Change::Deleted) {
        let is_replaced = paths::parents(path).any(remains)
            || changes.0.under(path).any(|(below, _)| remains(below));
        if !is_replaced && !deletions.last().is_some_and(|last| path.starts_with(last)) {
            // A submodule's folder does not go with its `.git`.
            let gone = |folder: &&'a Path| {
                paths::is_in_git(folder) == paths::is_in_git(path)
                    && *emptied.entry(*folder).or_insert_with(|| is_emptied(folder))
            };
            deletions.push(paths::parents(path).take_while(gone).last().unwrap_or(path));
        }
    }
    deletions
}

impl Unmarked {
    /// A file system without whiteouts has no overlay either, so the sandbox has made a copy.
    pub(super) fn remove_from(self, view: &View) -> Result<()> {
        for path in self.0 {
            let View::Copy { folder } = view else {
                return Err(StorageError::io("mark as deleted", &path, rustix::io::Errno::NOTSUP));
            };
            let past_no_link = Folder::open(folder).and_then(|top| top.holder(&path));
            if present(past_no_link).doing("read", folder)?.is_some() {
                remove::all(&folder.join(path))?;
            }
        }
        Ok(())
    }
}
