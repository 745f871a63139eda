//! The lines of source that a change adds, apart from the tests that may share their files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_ecosystems::syntax::{Changed, Code};
use donegate_ecosystems::text;

use super::Trees;
use super::lines::Balance;
use crate::error::Result;
use crate::tree::Tree;

#[derive(Clone)]
pub(super) struct SourceFile {
    pub path: PathBuf,
    pub old: String,
    /// As delivered.
    pub new: String,
    /// The indexes of the new lines. One that has only moved, even between files, is not new.
    pub added: BTreeSet<usize>,
}

impl SourceFile {
    /// `None` for a language without a grammar.
    pub(super) fn parsed(&self) -> Option<Changed<'_>> {
        let [old, new] = [&self.old, &self.new].map(|it| Code::parse(&self.path, it));
        Some(Changed { old: old?, new: new?, added: self.added.clone() })
    }

    /// JSON, read as the JavaScript that it also is.
    pub(super) fn as_table(&self) -> Option<Changed<'_>> {
        let is_json =
            self.path.extension().is_some_and(|it| it == "json") && self.new.len() < 100_000;
        let parse = |text| is_json.then(|| Code::parse("table.js".as_ref(), text))?;
        Some(Changed { old: parse(&self.old)?, new: parse(&self.new)?, added: self.added.clone() })
    }
}

impl Trees<'_> {
    /// The files whose source the change adds or edits.
    pub(super) fn source(&self) -> Result<&[SourceFile]> {
        if let Some(known) = self.source.get() {
            return Ok(known);
        }
        let unchanged = Default::default();
        let [base, strict, delivered] =
            [&unchanged, &self.strict, self.patch].map(|it| Tree::new(self.sides.base, it));
        let read = |tree: &Tree, path: &Path| text(tree, path).unwrap_or_default();
        let paths = self.strict.changes().map(|(path, _)| path);
        let paths = Vec::from_iter(paths.filter(|path| self.patch.get(path).is_some()));
        let mut balance = Balance::default();
        for path in &paths {
            balance.add(read(&base, path).lines().map(str::trim), -1);
            balance.add(read(&strict, path).lines().map(str::trim), 1);
        }
        let file = |path: &&Path| {
            let (old, new) = (read(&base, path), read(&delivered, path));
            let [before, after] = [&old, &new].map(|it| Vec::from_iter(it.lines().map(str::trim)));
            let added =
                inserted(&before, &after).filter(|row| balance.has_gained(after[*row])).collect();
            SourceFile { path: path.into(), old, new, added }
        };
        let files = paths.iter().filter(|path| delivered.has(path)).map(file).collect();
        base.close().and(strict.close()).and(delivered.close())?;
        Ok(self.source.get_or_init(|| files))
    }
}

fn inserted(before: &[&str], after: &[&str]) -> impl Iterator<Item = usize> + use<> {
    let mut config = similar::TextDiff::configure();
    let diff = config.timeout(std::time::Duration::from_secs(1)).diff_slices(before, after);
    let changed = diff.ops().iter().filter(|op| op.tag() != similar::DiffTag::Equal);
    Vec::from_iter(changed.flat_map(|op| op.new_range())).into_iter()
}
