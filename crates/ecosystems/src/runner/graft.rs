//! Putting the tests of one tree on the source of another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use crate::files::Files;
use crate::names::Hint;

/// Two trees to combine. The same code serves both directions, with the trees swapped.
pub struct Graft<'a> {
    pub direction: Direction,
    /// The tree whose source is wanted.
    pub source: &'a dyn Files,
    /// The tree whose test side is wanted.
    pub tests: &'a dyn Files,
    /// Every path at which they differ, to find where a module has moved.
    pub changed: &'a BTreeSet<PathBuf>,
    /// What the baseline and the delivered tree ran, together.
    pub suite: &'a Suite,
}

impl<'a> Graft<'a> {
    /// Collects an adapter's answers for the changed paths.
    pub(crate) fn each(&self, side: impl Fn(&Path) -> Option<Side>) -> BTreeMap<PathBuf, Side> {
        self.changed.iter().filter_map(|path| Some((path.clone(), side(path)?))).collect()
    }

    /// The base and the delivered tree, in that order.
    pub(crate) fn trees(&self) -> [&'a dyn Files; 2] {
        match self.direction {
            Direction::OriginalTests => [self.tests, self.source],
            Direction::NewTests => [self.source, self.tests],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// `source` is the delivered tree and `tests` is the base. Nothing new on the test side may
    /// remain, but what the new source needs must: dependencies, features, moved modules.
    OriginalTests,
    /// `source` is the base and `tests` is the delivered tree. Bring along what the new tests
    /// need, such as development dependencies, so that only the old source can fail them.
    NewTests,
}

/// What a path holds in the combined tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Side {
    /// What `source` has there, or nothing if it has nothing.
    Source,
    /// What `tests` has there, or nothing if it has nothing.
    Tests,
    /// Parts of both: a manifest merged by key, or a source file with its tests spliced in. If
    /// the test side is the same in both, this must be the bytes of `source`, or the suite runs
    /// twice. Later adapters see these bytes in `source`.
    Mixed(Vec<u8>),
}

/// The files that runners said they used, relative to the repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suite {
    /// The files that define a test, or failed to load.
    pub files: BTreeSet<PathBuf>,
    /// Settings and set-up files.
    pub support: BTreeSet<PathBuf>,
}

impl Suite {
    pub fn of<'a>(invocations: impl IntoIterator<Item = &'a Invocation>) -> Self {
        let mut suite = Self::default();
        for invocation in invocations {
            let defining = invocation.tests.iter().map(|test| &test.file);
            let broken = invocation.errors.iter().map(|error| &error.file);
            suite.files.extend(defining.chain(broken).flatten().map(PathBuf::from));
            suite.support.extend(invocation.support.iter().map(PathBuf::from));
        }
        suite
    }

    /// Whether the path lies under a folder such as `tests`. Below the top level the folder must
    /// hold a test that ran or have a name that only test data has, since `django/test` is source.
    pub(crate) fn in_test_folder(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| {
            let name = folder.file_name().unwrap_or_default();
            let is_confirmed = || {
                let lower = name.to_string_lossy().to_lowercase();
                let holds_tests = || self.files.iter().any(|file| file.starts_with(folder));
                let at_top = folder.components().count() == 1 && lower.starts_with("test");
                // A folder named `t` holds translations as often as tests.
                lower.starts_with("__") || at_top || (lower != "t" && holds_tests())
            };
            Hint::TestData.is_folder(name) || (Hint::Test.is_folder(name) && is_confirmed())
        })
    }
}
