//! Merges a change three ways, onto files that have moved since it was made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::run::CONFLICT_SUFFIX;
use donegate_store::blobs::Blobs;

use super::markers::{self, Text};
use super::renames;
use crate::base::{Base, Contents};
use crate::change_set::{Change, ChangeSet, Files};
use crate::disk::paths;
use crate::error::Result;

#[derive(Debug)]
pub struct Merged {
    /// With conflicts, it holds both sides of each, and is for an agent to resolve.
    pub changes: ChangeSet,
    pub conflicts: Vec<PathBuf>,
    /// The old paths of the files whose edits have followed a rename.
    pub renamed: Vec<PathBuf>,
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
        let [files, its_files] = [self, other].map(|base| &base.record().files);
        (self.id() == other.id() || !(self.is_package() || other.is_package()))
            && files.overlaid(&changes.0) == its_files.overlaid(&its_changes.0)
    }

    /// Equal for bases with the same files that count, on any machine. A package has none.
    pub fn fingerprint(&self) -> Option<Digest> {
        let listed = serde_json::to_vec(&self.record().files).ok();
        listed.filter(|_| !self.is_package()).map(Digest::of)
    }

    fn is_package(&self) -> bool {
        !self.record().rules.prefix.as_os_str().is_empty()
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
pub(super) struct Version<'a> {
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

    pub(super) fn at(&self, path: &Path) -> &'a Change {
        self.changes.over(self.files, path)
    }

    /// Those of its files, and of the files that its change set deletes.
    pub(super) fn paths(&self) -> BTreeSet<&'a Path> {
        let (files, changes) = (self.files, self.changes);
        files.keys().chain(changes.0.keys()).map(PathBuf::as_path).collect()
    }

    /// Whether nothing is, or was, at, above or below the path.
    pub(super) fn has_room_at(&self, path: &Path) -> bool {
        !self.files.has_under(path)
            && !self.changes.0.has_under(path)
            && paths::parents(path).all(|parent| *self.at(parent) == Change::Deleted)
    }

    pub(super) fn bytes(&self, path: &Path) -> Result<Vec<u8>> {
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
    let mut renamed = Vec::new();
    for (is_ours, mover, editor) in [(true, ours, theirs), (false, theirs, ours)] {
        for (from, to) in renames::find(&touched, ancestor, mover, editor)? {
            let places = if is_ours { [&from, &to, &from] } else { [&from, &from, &to] };
            let merged = merge_path(places.map(PathBuf::as_path), ancestor, ours, theirs)?;
            let Some((held, is_marked)) = merged else { continue };
            touched.retain(|path| **path != from && **path != to);
            conflicts.extend(is_marked.then(|| to.clone()));
            changes.0.extend([(from.clone(), Change::Deleted), (to, held)]);
            renamed.push(from);
        }
    }
    // Each path whose version cannot stay in its place, and the path that is in its way.
    let mut displaced: Vec<(&Path, &Path)> = Vec::new();
    for &path in &touched {
        match merge_path([path.as_path(); 3], ancestor, ours, theirs)? {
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
    Ok(Merged { changes, conflicts: conflicts.into_iter().collect(), renamed })
}

/// What a file is to hold, and whether that has markers. `None` for a conflict that takes none.
fn merge_path(
    [old_path, our_path, their_path]: [&Path; 3],
    ancestor: &Version,
    ours: &Version,
    theirs: &Version,
) -> Result<Option<(Change, bool)>> {
    let (was, now, new) = (ancestor.at(old_path), ours.at(our_path), theirs.at(their_path));
    if now == was {
        return Ok(Some((theirs.stored(their_path)?, false)));
    } else if [was, now, new].iter().any(|it| matches!(it, Change::Link { .. })) {
        return Ok(None);
    }
    let runs = |held: &Change| matches!(held, Change::File { executable: true, .. });
    let keeps_mode = is_file(now) && (!is_file(new) || runs(new) == runs(was));
    let executable = runs(if keeps_mode { now } else { new });
    let (old, our, their) =
        (ancestor.bytes(old_path)?, ours.bytes(our_path)?, theirs.bytes(their_path)?);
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

pub(super) fn is_file(held: &Change) -> bool {
    matches!(held, Change::File { .. })
}
