//! Tests that span the languages, and helpers for the tests of each.

mod classes;
mod readers;
mod scanners;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use crate::reports::{ReportError, ReportLimits};
use crate::{Direction, Files, Graft, Reports, Runner, Side, Suite};

pub(crate) type Tree = BTreeMap<PathBuf, Vec<u8>>;

impl Files for Tree {
    fn paths(&self) -> Vec<PathBuf> {
        self.keys().cloned().collect()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.get(path).cloned()
    }
}

/// Later files replace earlier ones.
pub(crate) fn tree_of(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}

pub(crate) fn read_reports(
    runner: &dyn Runner,
    files: &[(&str, impl AsRef<[u8]>)],
    tree: &Tree,
) -> Result<Vec<Invocation>, ReportError> {
    let files = &files.iter().map(|(name, raw)| (name.to_string(), raw.as_ref().into())).collect();
    runner.read(&Reports { files, root: "/repo".as_ref(), tree, limits: &ReportLimits::default() })
}

/// The adapter's opinion of each path at which the trees differ.
pub(crate) fn sides(
    runner: &dyn Runner,
    direction: Direction,
    source: &Tree,
    tests: &Tree,
) -> BTreeMap<PathBuf, Side> {
    let paths = source.keys().chain(tests.keys());
    let changed = &paths.filter(|it| source.get(*it) != tests.get(*it)).cloned().collect();
    runner.graft(&Graft { direction, source, tests, changed, suite: &Suite::default() })
}
