//! Finds the files that one side of a merge has moved, and the other has edited where they were.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::merge::{Version, is_file};
use crate::base::distance;
use crate::change_set::Change;
use crate::error::Result;

/// Among more new files than this, only those with the old name or the old content are read.
const MOST_COMPARED: usize = 200;

/// The old and the new path of each. As in git, a file has moved if a new one has most of its lines.
pub(super) fn find(
    among: &BTreeSet<&PathBuf>,
    ancestor: &Version,
    mover: &Version,
    editor: &Version,
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let is_gone = |path: &Path| is_file(ancestor.at(path)) && *mover.at(path) == Change::Deleted;
    let is_edited = |path: &Path| is_file(editor.at(path)) && editor.at(path) != ancestor.at(path);
    let mut sought = Vec::from_iter(among.iter().map(|path| path.as_path()));
    sought.retain(|path| is_gone(path) && is_edited(path));
    if sought.is_empty() {
        return Ok(Vec::new());
    }
    let (mut new, mut gone) = (mover.paths(), ancestor.paths());
    new.retain(|path| {
        *ancestor.at(path) == Change::Deleted && is_file(mover.at(path)) && editor.has_room_at(path)
    });
    gone.retain(|path| is_gone(path));
    let gone = Vec::from_iter(gone.into_iter().map(|path| ancestor.at(path)));

    let mut found = Vec::new();
    for from in sought {
        let (old, mut ranked) = (ancestor.bytes(from)?, Vec::new());
        let lines = old.lines().count();
        for &to in &new {
            let has_other_name = to.file_name() != from.file_name();
            // An exact copy of another file that is gone is that file.
            if mover.at(to) != ancestor.at(from)
                && ((has_other_name && new.len() > MOST_COMPARED) || gone.contains(&mover.at(to)))
            {
                continue;
            }
            let differing = distance(&old, &mover.bytes(to)?);
            ranked.extend((differing < lines).then_some(((differing, has_other_name), to)));
        }
        ranked.sort();
        let is_tie = matches!(ranked.as_slice(), [one, other, ..] if one.0 == other.0);
        if let Some(&(_, to)) = ranked.first().filter(|_| !is_tie) {
            new.remove(to);
            found.push((from.to_owned(), to.to_owned()));
        }
    }
    Ok(found)
}
