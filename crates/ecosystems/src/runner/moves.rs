//! What the adapters share when they follow the original tests to code that a change has moved.

use std::path::{Path, PathBuf};

use super::Graft;

impl<'a> Graft<'a> {
    /// Whether only the tree of the tests has this file, so that its code may have moved away.
    pub(crate) fn has_left(&self, path: &Path) -> bool {
        self.source.read(path).is_none() && self.tests.read(path).is_some()
    }

    /// The `wanted` files that only the tree of the source has, to which code may have moved.
    pub(crate) fn arrivals(
        &self,
        wanted: impl Fn(&Path) -> bool,
    ) -> impl Iterator<Item = &'a PathBuf> {
        let is_new =
            |path: &Path| self.tests.read(path).is_none() && self.source.read(path).is_some();
        self.changed.iter().filter(move |path| wanted(path) && is_new(path))
    }
}

/// The candidate that is most like the code that left, and the last among equals. A `likeness` of
/// `None` rules a candidate out.
pub(crate) fn likeliest<T, L: Ord>(
    candidates: impl IntoIterator<Item = T>,
    likeness: impl Fn(&T) -> Option<L>,
) -> Option<T> {
    let scored = candidates.into_iter().filter_map(|it| Some((likeness(&it)?, it)));
    scored.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// The one candidate, where choosing among several would be a guess.
pub(crate) fn only<T>(mut candidates: impl Iterator<Item = T>) -> Option<T> {
    candidates.next().filter(|_| candidates.next().is_none())
}
