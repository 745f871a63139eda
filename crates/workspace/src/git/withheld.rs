//! Decides whether a repository's history would reveal a hidden file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::packs::{Tips, revisions};
use super::shadow::{Part, parts};
use super::{Repository, Result, Tracked};
use crate::disk::{Folder, paths};
use crate::listing::{Hidden, Scan};

/// Pack indexes of about 600,000 objects. A longer history is withheld unread.
const MAX_INDEX_BYTES: u64 = 16 << 20;
/// Bounds on the hidden files whose content is looked for among the objects.
const MAX_SOUGHT: usize = 1000;
const MAX_SOUGHT_BYTES: u64 = 1 << 20;

type Objects = BTreeSet<String>;

impl Repository<'_> {
    /// The ids of objects with a hidden file's content. `None` withholds the history unsearched.
    pub(super) fn sought(
        &self,
        scan: &Scan,
        place: &Path,
        tracked: &Tracked,
        packs: &[Part],
    ) -> Option<Objects> {
        if scan.hidden.is_empty() {
            return Some(BTreeSet::new());
        }
        let indexes = packs.iter().filter(|(path, _)| paths::bytes(path).ends_with(b".idx"));
        let size: u64 = indexes.filter_map(|(_, file)| Some(file.metadata().ok()?.len())).sum();
        if size > MAX_INDEX_BYTES
            || tracked.iter().any(|(path, _)| scan.hidden.covers(&place.join(path)))
        {
            return None;
        }
        let mut sought = self.names_of_content(&scan.notes.hidden);
        // A `.env` that equals the tracked `.env.example` tells nothing new.
        for (_, object) in tracked {
            sought.remove(object);
        }
        Some(sought)
    }

    fn names_of_content(&self, hidden: &[PathBuf]) -> Objects {
        let outside_store = hidden
            .iter()
            .map(|path| self.git.source.join(path))
            .filter(|path| !self.git.works_in(path));
        let files = outside_store.flat_map(|path| match parts(&path, &["/"]) {
            Ok(below) if !below.is_empty() => below.into_iter().map(|(_, origin)| origin).collect(),
            _ => vec![path],
        });
        let content = |file: PathBuf| {
            Folder::beside(&file).and_then(|(above, name)| above.read(name, MAX_SOUGHT_BYTES)).ok()
        };
        let contents =
            files.take(MAX_SOUGHT).filter_map(content).filter(|content| !content.is_empty());
        contents.map(|content| self.object_format().name(&content)).collect()
    }

    /// Searches every commit that `tips` reach.
    pub(super) fn holds_hidden(
        &self,
        hidden: &Hidden,
        place: &Path,
        sought: &Objects,
        tips: &Tips,
    ) -> Result<bool> {
        if hidden.is_empty() || tips.is_empty() {
            return Ok(false);
        }
        let objects =
            if sought.is_empty() { Vec::new() } else { self.objects(tips, &Tips::new())? };
        if objects.to_str_lossy().lines().any(|object| sought.contains(object)) {
            return Ok(true);
        }
        let commits = self.run(&["rev-list", "--stdin"], &revisions(tips, &Tips::new()))?;
        let diff = ["diff-tree", "--stdin", "-r", "-c", "--root", "--no-renames"];
        let args = [&diff[..], &["--no-commit-id", "--name-only", "-z"]].concat();
        let touched = self.run(&args, &commits)?;
        let touched = BTreeSet::from_iter(touched.split_str("\0").filter(|it| !it.is_empty()));
        Ok(touched.into_iter().any(|path| hidden.covers(&place.join(paths::from_bytes(path)))))
    }
}
