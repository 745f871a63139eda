//! Filling an upper layer before its sandbox starts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use donegate_sandbox::View;

use super::digests::Digests;
use super::floor::Floor;
use super::look::{Look, Seen, Sides};
use super::shelf::UPPER;
use crate::error::{Doing, Result};
use crate::folder::{Folder, present};
use crate::lay::{Target, Writer};
use crate::layers::make_folder;
use crate::paths::{self, PathMap};
use crate::tree::{Change, ChangeSet, Files};
use crate::{WorkspaceError, remove};

/// A tree knows no empty folders, but git knows a repository by these two.
const GIT_FOLDERS: [&str; 2] = ["objects", "refs"];

/// Deletions that the upper layer's file system could not mark.
pub(super) struct Unmarked(Vec<PathBuf>);

/// Makes the floor with `upper` over it hold `wanted`. What a shelf has put there stays as it is
/// where it agrees, times included, so that a build goes on where it stopped.
pub(super) fn restore(
    floor: &Floor,
    scratch: &Path,
    wanted: &Sides<ChangeSet>,
    gone: &PathMap<()>,
) -> Result<Unmarked> {
    let upper = scratch.join(UPPER);
    if !upper.is_dir() {
        make_folder(&upper, 0o755).doing("create", &upper)?;
    }
    let mut writer = Writer::new(&upper, Target::Upper, &floor.contents);
    let mut unmarked = Vec::new();
    for path in gone.keys().filter(|path| !wanted.files.0.has_under(path)) {
        if !writer.white_out(path)? {
            unmarked.push(path.clone());
        }
    }
    let (look, laid) = (floor.look(&View::Overlay { upper: upper.clone() })?, floor.laid());
    let sides =
        [(&wanted.files, &look.seen.files, laid.files), (&wanted.git, &look.seen.git, laid.git)];
    for (tree, seen, laid) in sides {
        let due = due(&look, seen, tree, laid)?;
        for path in deletions(floor, &due, tree, laid) {
            if !laid.has_under(path) {
                writer.clear(path)?;
            } else if !writer.white_out(path)? {
                unmarked.push(path.to_owned());
            }
        }
        due.iter().try_for_each(|(path, held)| writer.put(path, held))?;
    }
    for (head, _) in wanted.git.changes().filter(|(_, held)| **held != Change::Deleted) {
        if let Some(git) = head.parent().filter(|_| head.ends_with(".git/HEAD")) {
            GIT_FOLDERS.iter().try_for_each(|name| writer.folder(&git.join(name)))?;
        }
    }
    Ok(Unmarked(unmarked))
}

/// The paths that do not hold what they should yet.
fn due(look: &Look, seen: &PathMap<Seen>, tree: &ChangeSet, laid: &Files) -> Result<Files> {
    let (mut due, mut digests) = (tree.0.clone(), Digests::default());
    for (path, seen) in seen.iter() {
        let wanted = tree.get(path).unwrap_or_else(|| laid.at(path));
        if digests.held(look, path, seen)? == *wanted {
            due.remove(path);
        } else {
            due.insert(path.clone(), wanted.clone());
        }
    }
    Ok(due)
}

/// A folder goes with its last file, as it does in `apply`: an empty one would still be a
/// package to Python.
fn deletions<'a>(floor: &Floor, due: &'a Files, tree: &ChangeSet, laid: &Files) -> Vec<&'a Path> {
    let remains = |path: &Path| *tree.get(path).unwrap_or_else(|| laid.at(path)) != Change::Deleted;
    let is_emptied = |folder: &Path| {
        let marks_git =
            GIT_FOLDERS.iter().any(|name| folder.ends_with(Path::new(".git").join(name)));
        let is_needed = marks_git && remains(&folder.with_file_name("HEAD"));
        !is_needed
            && !floor.base.record().ignored.has_under(folder)
            && !tree.0.under(folder).chain(laid.under(folder)).any(|(path, _)| remains(path))
    };
    let (mut deletions, mut emptied) = (Vec::<&Path>::new(), HashMap::new());
    for (path, _) in due.iter().filter(|(_, held)| **held == Change::Deleted) {
        let is_replaced = paths::parents(path).any(remains)
            || tree.0.under(path).any(|(below, _)| remains(below));
        if !is_replaced && !deletions.last().is_some_and(|last| path.starts_with(last)) {
            let gone =
                |folder: &&'a Path| *emptied.entry(*folder).or_insert_with(|| is_emptied(folder));
            deletions.push(paths::parents(path).take_while(gone).last().unwrap_or(path));
        }
    }
    deletions
}

impl Unmarked {
    /// A file system without whiteouts holds no overlay either, so the sandbox has made a copy.
    pub(super) fn remove_from(self, view: &View) -> Result<()> {
        for path in self.0 {
            let View::Copy { folder } = view else {
                let source = rustix::io::Errno::NOTSUP.into();
                return Err(WorkspaceError::Io { action: "mark as deleted", path, source });
            };
            let past_no_link = Folder::open(folder).and_then(|top| top.holder(&path));
            if present(past_no_link).doing("read", folder)?.is_some() {
                remove::all(&folder.join(path))?;
            }
        }
        Ok(())
    }
}
