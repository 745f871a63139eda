//! Whether a repository would give a hidden file away.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_core::digest::Digest;

use super::Repository;
use super::parts::{Part, parts};
use crate::workspace::error::{Result, WorkspaceError};
use crate::workspace::folder::Folder;
use crate::workspace::hidden::Hidden;
use crate::workspace::paths;
use crate::workspace::scan::Scan;
use crate::workspace::store::{self, Durability};

/// Pack indexes of about 600,000 objects. A longer history is withheld unread.
const MAX_INDEX_BYTES: u64 = 16 << 20;
/// Bounds on the hidden files whose content is looked for among the objects.
const MAX_SOUGHT: usize = 1000;
const MAX_SOUGHT_BYTES: u64 = 1 << 20;

impl Repository<'_> {
    /// The answer is remembered in `cache` until the objects or the hidden paths change.
    pub(super) fn may_hold_hidden(
        &self,
        scan: &Scan,
        tracked: &[(PathBuf, String)],
        objects: &[Part],
        cache: &Path,
    ) -> Result<bool> {
        if scan.hidden.is_empty() {
            return Ok(false);
        }
        if tracked.iter().any(|(path, _)| scan.hidden.covers(path)) {
            return Ok(true);
        }
        let indexes = objects
            .iter()
            .filter(|(path, _)| path.extension().is_some_and(|ending| ending == "idx"));
        if indexes.filter_map(|(_, origin)| Some(origin.metadata().ok()?.len())).sum::<u64>()
            > MAX_INDEX_BYTES
        {
            return Ok(true);
        }
        let mut sought = self.names_of_content(&scan.notes.hidden);
        // A `.env` that equals the tracked `.env.example` tells nothing new.
        for (_, object) in tracked {
            sought.remove(object);
        }
        let stored: Vec<&[u8]> = objects.iter().map(|(path, _)| paths::bytes(path)).collect();
        let question = Digest::of(store::encode(&(&scan.hidden, &sought, stored))?);
        let memory = cache.join("history");
        if let Ok(Some((asked, answer))) = store::load::<(Digest, bool)>(&memory)
            && asked == question
        {
            return Ok(answer);
        }
        let answer = match self.search(&scan.hidden, &sought) {
            // A history that cannot be read to its end cannot be cleared.
            Err(WorkspaceError::Git { .. }) => true,
            answer => answer?,
        };
        store::save(&memory, &(question, answer), Durability::Crash)?;
        Ok(answer)
    }

    /// `git add` leaves a file's content behind even if no commit ever holds it.
    fn names_of_content(&self, hidden: &[PathBuf]) -> BTreeSet<String> {
        let outside_store =
            hidden.iter().map(|path| self.top.join(path)).filter(|path| !self.git.works_in(path));
        let files = outside_store.flat_map(|path| match parts(&path, &["/"]) {
            Ok(below) if !below.is_empty() => below.into_iter().map(|(_, origin)| origin).collect(),
            _ => vec![path],
        });
        let content = |file: PathBuf| {
            Folder::open(file.parent()?)
                .ok()?
                .read(file.file_name()?.as_ref(), MAX_SOUGHT_BYTES)
                .ok()
        };
        let contents =
            files.take(MAX_SOUGHT).filter_map(content).filter(|content| !content.is_empty());
        contents.map(|content| self.object_format().name(&content)).collect()
    }

    /// Looks through every commit, also those that only a stash or a reflog leads to.
    fn search(&self, hidden: &Hidden, sought: &BTreeSet<String>) -> Result<bool> {
        self.furnish_refs()?;
        let all = [
            "cat-file",
            "--batch-all-objects",
            "--unordered",
            "--batch-check=%(objecttype) %(objectname)",
        ];
        let mut commits = String::new();
        for line in self.run(&all, b"")?.to_str_lossy().lines() {
            match line.split_once(' ') {
                Some(("commit", name)) => commits.extend([name, "\n"]),
                Some(("blob", name)) if sought.contains(name) => return Ok(true),
                _ => {}
            }
        }
        let touched = [
            "diff-tree",
            "--stdin",
            "-r",
            "-c",
            "--root",
            "--no-renames",
            "--no-commit-id",
            "--name-only",
            "-z",
        ];
        let touched = self.run(&touched, commits.as_bytes())?;
        let touched: HashSet<&[u8]> =
            touched.split_str("\0").filter(|path| !path.is_empty()).collect();
        Ok(touched.into_iter().any(|path| hidden.covers(paths::from_bytes(path))))
    }
}
