//! Reading the files of a tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use regex::Regex;
use tree_sitter::{Language, Parser, Tree};

/// The files of one tree, by paths relative to the repository. Ignored files are not listed.
pub trait Files: Sync {
    /// Every path, sorted.
    fn paths(&self) -> Vec<PathBuf>;
    fn read(&self, path: &Path) -> Option<Vec<u8>>;
}

/// A tree in which the files of `over` are added or replaced.
pub struct Overlay<'a> {
    pub under: &'a dyn Files,
    pub over: &'a BTreeMap<PathBuf, Vec<u8>>,
}

impl Files for Overlay<'_> {
    fn paths(&self) -> Vec<PathBuf> {
        let all = self.under.paths().into_iter().chain(self.over.keys().cloned());
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.over.get(path).cloned().or_else(|| self.under.read(path))
    }
}

/// A file as text, with Unix line endings and no byte-order mark.
pub fn text(files: &dyn Files, path: &Path) -> Option<String> {
    let text = String::from_utf8_lossy(&files.read(path)?).replace("\r\n", "\n");
    Some(text.trim_start_matches('\u{feff}').into())
}

pub(crate) fn parse(language: impl Into<Language>, code: impl AsRef<[u8]>) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&language.into()).ok()?;
    parser.parse(code, None)
}

/// Compiles a regular expression that is a literal in donegate's source.
pub fn pattern(regex: &str) -> Regex {
    Regex::new(regex).expect("a pattern in the source is valid")
}

/// The path without `.` and `..`, by its text alone.
pub fn normal(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}

pub(crate) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension == wanted)
}
