//! Merges a change three ways, onto files that have moved since it was made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::run::CONFLICT_SUFFIX;
use donegate_store::blobs::Blobs;

use super::markers::{self, Text};
use crate::base::{Base, Contents};
use crate::change_set::{Change, ChangeSet, Files};
use crate::disk::paths;
use crate::error::Result;

#[derive(Debug)]
pub struct Merged {
    /// With conflicts, it holds both sides of each, and is for an agent to resolve.
    pub changes: ChangeSet,
    pub conflicts: Vec<PathBuf>,
}

impl Base {
    /// Whether this base with `changes` has the files that count of `other` with `its_changes`.
    /// The rest of a package's repository counts too, and shows only in a base's id.
    pub fn has_same_tree(
        &self,
        changes: &ChangeSet,
        other: &Self,
        its_changes: &ChangeSet,
    ) -> bool {
        let is_package = |base: &Self| !base.record().rules.prefix.as_os_str().is_empty();
        let [files, its_files] = [self, other].map(|base| &base.record().files);
        (self.id() == other.id() || !(is_package(self) || is_package(other)))
            && files.overlaid(&changes.0) == its_files.overlaid(&its_changes.0)
    }

    /// Makes a change to this base of `changes`, which were made to `old`. `earlier` is an earlier
    /// state of those changes that this base has already, or is empty.
    pub fn merge(&self, old: &Self, earlier: &ChangeSet, changes: &ChangeSet) -> Result<Merged> {
        let unchanged = ChangeSet::default();
        let ours = Version::of(self, &unchanged)?;
        merge(&Version::of(old, earlier)?, &ours, &Version::of(old, changes)?)
    }

    /// Two changes to this base as one. `None` if they conflict.
    pub fn combine(&self, one: &ChangeSet, other: &ChangeSet) -> Result<Option<ChangeSet>> {
        let unchanged = ChangeSet::default();
        let ancestor = Version::of(self, &unchanged)?;
        let merged = merge(&ancestor, &Version::of(self, one)?, &Version::of(self, other)?)?;
        Ok(merged.conflicts.is_empty().then_some(merged.changes))
    }

    /// Whether some file here has none of what `changes` did to it in `old`, as after a revert.
    /// Lines that were changed and then changed again are not lacking.
    pub fn lacks_part_of(&self, old: &Self, changes: &ChangeSet) -> Result<bool> {
        let unchanged = ChangeSet::default();
        let (now, before) = (Version::of(self, &unchanged)?, Version::of(old, &unchanged)?);
        let after = Version::of(old, changes)?;
        for path in changes.0.keys().filter(|path| now.at(path) != after.at(path)) {
            if now.at(path) == before.at(path) {
                return Ok(true);
            } else if [&now, &before, &after].iter().all(|it| is_file(it.at(path))) {
                let present = now.bytes(path)?;
                let undone = markers::merge(&after.bytes(path)?, &present, &before.bytes(path)?);
                if matches!(undone, Some(Text::Clean(text)) if text == present) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The paths at which `changes` still has what a merge left of a conflict.
    pub fn unresolved(&self, changes: &ChangeSet) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for (path, held) in changes.changes().filter(|(_, held)| **held != Change::Deleted) {
            let is_aside = self.get(path).is_none()
                && path.iter().any(|name| name.to_string_lossy().ends_with(CONFLICT_SUFFIX));
            let marks = match held {
                Change::File { blob, .. } => markers::count(&self.blobs().get(*blob)?),
                _ => 0,
            };
            if is_aside
                || (marks > 0 && marks > markers::count(&self.read(path)?.unwrap_or_default()))
            {
                found.push(path.to_owned());
            }
        }
        Ok(found)
    }
}

/// One side of a merge: a base with a change set applied.
struct Version<'a> {
    files: &'a Files,
    changes: &'a ChangeSet,
    contents: Contents,
    blobs: &'a Blobs,
}

impl<'a> Version<'a> {
    fn of(base: &'a Base, changes: &'a ChangeSet) -> Result<Self> {
        let (files, blobs) = (&base.record().files, base.blobs());
        Ok(Self { files, changes, contents: base.contents()?, blobs })
    }

    fn at(&self, path: &Path) -> &'a Change {
        self.changes.over(self.files, path)
    }

    fn bytes(&self, path: &Path) -> Result<Vec<u8>> {
        self.contents.bytes(path, self.at(path))
    }

    /// A change set's content must be among the blobs, and a base's may be only in its layers.
    fn stored(&self, path: &Path) -> Result<Change> {
        if self.changes.get(path).is_none() && is_file(self.at(path)) {
            self.blobs.put(&self.bytes(path)?)?;
        }
        Ok(self.at(path).clone())
    }
}

/// The result is a change to the base of `ours`.
fn merge(ancestor: &Version, ours: &Version, theirs: &Version) -> Result<Merged> {
    let mut touched = BTreeSet::from_iter(ancestor.changes.0.keys().chain(theirs.changes.0.keys()));
    touched.retain(|path| ![ancestor.at(path), ours.at(path)].contains(&theirs.at(path)));
    let (mut changes, mut conflicts) = (ours.changes.clone(), BTreeSet::new());
    // Each path whose version cannot stay in its place, and the path that is in its way.
    let mut displaced: Vec<(&Path, &Path)> = Vec::new();
    for &path in &touched {
        match merge_path(path, ancestor, ours, theirs)? {
            Some((held, is_marked)) => {
                changes.0.insert(path.clone(), held);
                conflicts.extend(is_marked.then(|| path.clone()));
            }
            None => displaced.push((path.as_path(), path.as_path())),
        }
    }
    for &path in touched.iter().filter(|path| *ours.at(path) == Change::Deleted) {
        if let Some(obstacle) = obstacle(&changes, ours.files, path) {
            changes.0.insert(path.clone(), Change::Deleted);
            displaced.push((path.as_path(), obstacle));
        }
    }
    changes.0.retain(|path, held| *held != *ours.files.at(path));
    for (path, obstacle) in displaced {
        let mut aside = obstacle.as_os_str().to_owned();
        aside.push(CONFLICT_SUFFIX);
        let mut aside = PathBuf::from(aside);
        aside.extend(path.iter().skip(obstacle.iter().count()));
        let held = match theirs.stored(path)? {
            Change::Deleted => Change::File { blob: ours.blobs.put(b"")?, executable: false },
            held => held,
        };
        changes.set(aside, held);
        conflicts.insert(path.to_owned());
    }
    Ok(Merged { changes, conflicts: conflicts.into_iter().collect() })
}

/// What the path is to hold, and whether that has markers. `None` for a conflict that takes none.
fn merge_path(
    path: &Path,
    ancestor: &Version,
    ours: &Version,
    theirs: &Version,
) -> Result<Option<(Change, bool)>> {
    let (was, now, new) = (ancestor.at(path), ours.at(path), theirs.at(path));
    if now == was {
        return Ok(Some((theirs.stored(path)?, false)));
    } else if [was, now, new].iter().any(|it| matches!(it, Change::Link { .. })) {
        return Ok(None);
    }
    let runs = |held: &Change| matches!(held, Change::File { executable: true, .. });
    let keeps_mode = is_file(now) && (!is_file(new) || runs(new) == runs(was));
    let executable = runs(if keeps_mode { now } else { new });
    let (old, our, their) = (ancestor.bytes(path)?, ours.bytes(path)?, theirs.bytes(path)?);
    let text = match is_file(now) && is_file(new) {
        true => markers::merge(&old, &our, &their),
        false => markers::whole(&old, &our, &their),
    };
    let (text, is_marked) = match text {
        Some(Text::Clean(text)) => (text, false),
        Some(Text::Marked(text)) => (text, true),
        None => return Ok(None),
    };
    Ok(Some((Change::File { blob: ours.blobs.put(&text)?, executable }, is_marked)))
}

/// For a new file: a file where it needs a folder or, if it is itself a folder by now, its path.
fn obstacle<'p>(changes: &ChangeSet, files: &Files, path: &'p Path) -> Option<&'p Path> {
    let is_there = |path: &Path| *changes.over(files, path) != Change::Deleted;
    if !is_there(path) {
        return None;
    }
    let mut below = files.under(path).chain(changes.0.under(path));
    let is_folder = below.any(|(it, _)| it.as_path() != path && is_there(it));
    paths::parents(path).find(|parent| is_there(parent)).or(is_folder.then_some(path))
}

fn is_file(held: &Change) -> bool {
    matches!(held, Change::File { .. })
}
