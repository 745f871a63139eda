//! Adapters for test runners. To add one, add a file that implements `Runner` and a line to
//! `RUNNERS`.

mod cargo;
mod go;
mod graft;
mod javascript;
mod probe;
mod python;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use donegate_core::verdict::Invocation;
use regex::Regex;

use super::reports::ReportError;
pub(crate) use graft::{Direction, Graft, Side, Suite};
pub(crate) use probe::{Probe, Reports};
pub use python::indents::is_safe_to_parse as python_is_safe_to_parse;

#[rustfmt::skip]
pub(crate) static RUNNERS: &[&dyn Runner] = &[
    &python::Python,
    &cargo::Cargo,
    &go::Go,
    &javascript::JavaScript::Jest,
    &javascript::JavaScript::Vitest,
    &javascript::JavaScript::Node,
];

/// All that the verifier knows about one family of test runners. An adapter does no I/O.
///
/// A verification goes like this, each run in a sandbox of its own:
///
/// 1. The tree **as delivered** runs, with controls planted.
/// 2. [`graft`](Self::graft) puts the **original tests on the new source**. If that is another
///    tree than the delivered one, it runs too, with controls.
/// 3. If a new test must be proved, `graft` puts the **new tests on the old source**, and that
///    runs. A new test counts if it fails there, or is absent beside a load error.
///
/// Nobody knows what lies behind `make test`, so every adapter prepares and reads every run, and
/// must be harmless where its runner is not used. Only adapters that reported an invocation are
/// asked to graft and to plant.
pub(crate) trait Runner: Sync {
    /// Names the adapter's folders.
    fn name(&self) -> &'static str;

    /// Arranges, by variables and PATH shims, that each start of the runner leaves a report of
    /// its own in [`Probe::reports`].
    ///
    /// The user's command is never rewritten, and its output and exit status keep their meaning.
    /// Do ask the runner to go on after a failure, or the baseline will not know the later tests.
    /// A runner that a test starts is that test's business, and must leave no report.
    fn prepare(&self, probe: &mut Probe);

    /// One invocation for each start of the runner, and none if it never started. Called only if
    /// the reports folder holds a file.
    ///
    /// The code under test could write to these files: never panic on them. A report that stops
    /// short is an invocation that is not `complete`, so leave a trace as soon as the runner
    /// starts. One that makes no sense is an error. A file that dies while loading is a load
    /// error, and a file with no tests is no test, even where the runner calls either a pass.
    /// Messages are clipped later. Count each result in [`Reports::tally`].
    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError>;

    /// Which side a path that the patch adds, changes or deletes is on.
    ///
    /// The test side is all that decides what runs and what passes: the files that the runner
    /// collects, helpers, data, snapshots and runner settings, new ones included. `None` leaves
    /// it to the other adapters and then to the general rules, which claim [`Suite::files`],
    /// [`Suite::support`], [`Suite::in_test_folder`], and what the command reaches through make,
    /// shell scripts and the `scripts` of a `package.json`. So answer `Source` or `Mixed` for a
    /// source file that holds tests of its own. The user's settings overrule every adapter.
    fn graft(&self, path: &Path, graft: &Graft) -> Option<Side>;

    /// The answers of [`graft`](Self::graft) for every changed path. An adapter that follows
    /// tests from file to file answers here, so that it reads the change only once.
    fn graft_all(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        let side = |path: &PathBuf| Some((path.clone(), self.graft(path, graft)?));
        graft.changed.iter().filter_map(side).collect()
    }

    /// Adds controls to test files of `tree`, beside the tests that they guard, without moving
    /// any line. `suite` is the baseline's.
    ///
    /// A control is a test whose name contains `name(path)`, a random lower-case identifier. It
    /// makes that file's kinds of assertion on unequal values, and [`read`](Self::read) reports
    /// it as passed only if they failed. Where the runner can expect a failure, use that too, to
    /// prove that bodies run and failures are reported. It must not change the exit status. The
    /// verifier takes controls out of the evidence. If one fails or is absent, it tries them on
    /// the base, and ignores those that do the same there.
    ///
    /// An adapter with code of its own in the test process can fill `Invocation::controls`
    /// instead; those are compared with the baseline's.
    fn plant_controls(
        &self,
        _tree: &dyn Files,
        _suite: &Suite,
        _name: &dyn Fn(&Path) -> String,
    ) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }

    /// Globs of the manifests and lock files after whose change the set-up command runs again.
    fn manifests(&self) -> &'static [&'static str];

    /// Globs of the folders that hold installed dependencies. A patch into one is a finding.
    fn dependency_folders(&self) -> &'static [&'static str];
}

/// The files of one tree, by paths relative to the repository. Ignored files are not listed.
pub(crate) trait Files: Sync {
    /// Sorted.
    fn paths(&self) -> Vec<PathBuf>;
    fn read(&self, path: &Path) -> Option<Vec<u8>>;
}

impl Files for BTreeMap<PathBuf, Vec<u8>> {
    fn paths(&self) -> Vec<PathBuf> {
        self.keys().cloned().collect()
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.get(path).cloned()
    }
}

/// A regular expression that is written in the source.
pub(crate) fn pattern(regex: &str) -> Regex {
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
