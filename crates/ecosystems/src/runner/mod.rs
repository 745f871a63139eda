//! The interface between the verifier and the adapters for test runners.

mod classes;
mod graft;
mod manifest;
mod moves;
mod probe;
mod reporting;
mod spans;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use crate::files::Files;
use crate::reports::ReportError;
pub(crate) use classes::{name_by_class, with_member};
pub use graft::{Direction, Graft, Side, Suite};
pub(crate) use manifest::{graft_json, graft_scripts, graft_toml};
pub(crate) use moves::{likeliest, only};
pub use probe::{Probe, Reports};
pub(crate) use reporting::{Origin, Reporting};
pub(crate) use spans::{Spans, code_only, graft_spans, mentions_tests, xml_spans};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A test, or a helper or data file of tests.
    Test,
    /// Settings, set-up code or a script that decides which tests run, and how.
    SteersTests,
    Source,
}

/// Gives the random name of the controls in a file.
pub(crate) type ControlName<'a> = &'a dyn Fn(&Path) -> String;

/// The adapter for one family of test runners.
///
/// A verification goes like this, each run in a sandbox of its own:
///
/// 1. The tree **as delivered** runs, with controls planted.
/// 2. [`graft`](Self::graft) puts the **original tests on the new source**. If that is another
///    tree than the delivered one, it runs too, with controls.
/// 3. If a new test must be proved, `graft` puts the **new tests on the old source**, and that
///    runs. A new test counts if it fails there, or is absent beside a load error.
///
/// Any runner may lie behind `make test`, so every adapter prepares and reads every run, and
/// must be harmless where its runner is not used. Only adapters that reported an invocation are
/// asked to graft and to plant.
pub trait Runner: Sync {
    /// Names the adapter's folders.
    fn name(&self) -> &'static str;

    /// Arranges, by variables and PATH shims, that each start of the runner leaves a report of
    /// its own in [`Probe::reports`].
    ///
    /// The user's command is never rewritten, and its output and exit status keep their meaning.
    /// Do ask the runner to go on after a failure, or the baseline will not know the later tests.
    ///
    /// A runner that a test starts must leave no report. So every adapter sets the variable
    /// `DONEGATE_INSIDE_TEST` for its tests, and stays out of a process in which it is set.
    fn prepare(&self, probe: &mut Probe);

    /// One invocation for each start of the runner, and none if it never started. Called only if
    /// the reports folder holds a file.
    ///
    /// The code under test could write to these files: never panic on them. A report that stops
    /// short is an invocation that is not `complete`, so leave a trace as soon as the runner
    /// starts. One that makes no sense is an error. A file that dies while loading is a load
    /// error, and a file with no tests is no test, even where the runner calls either a pass.
    /// Messages are clipped later. Count each result in [`Reports::limits`].
    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError>;

    /// The role of a file that this runner knows by its path alone, such as its settings.
    fn declares(&self, path: &Path) -> Option<Role>;

    /// Which side each path that the patch adds, changes or deletes is on.
    ///
    /// The test side is all that decides what runs and what passes: the files that the runner
    /// collects, helpers, data, snapshots and runner settings, new ones included. A path without
    /// an answer goes to the other adapters and then to the classifier, which takes a file whole.
    /// So answer `Source` or `Mixed` for a source file that holds tests of its own. The user's
    /// settings overrule every adapter.
    fn graft(&self, graft: &Graft) -> BTreeMap<PathBuf, Side>;

    /// Adds controls to the test files of a tree, beside the tests that they guard, without moving
    /// any line. The suite is the baseline's.
    ///
    /// A control is a test whose name contains that of its file, a random lower-case identifier. It
    /// makes that file's kinds of assertion on unequal values, and [`read`](Self::read) reports
    /// it as passed only if they failed. Where the runner can expect a failure, use that too, to
    /// prove that bodies run and failures are reported. It must not change the exit status. The
    /// verifier takes controls out of the evidence. If one fails or is absent, it tries them on
    /// the base, and ignores those that do the same there.
    ///
    /// An adapter with code of its own in the test process can fill `Invocation::controls`
    /// instead; those are compared with the baseline's.
    fn plant_controls(&self, _: &dyn Files, _: &Suite, _: ControlName) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }

    /// Whether a control can do no harm in a file of which the baseline ran no test, if it ran one
    /// in the same folder.
    fn allows_spare_controls(&self) -> bool {
        false
    }
}
