//! Taking a change apart into its tests and its source, to make a task of it.

use std::path::Path;

use donegate_core::verdict::{Baseline, Evidence, Stage};
use donegate_workspace::{Base, ChangeSet};

use super::baseline::Record;
use super::error::Result;
use super::reach::Reach;
use super::runners::Direction;
use super::sides::Sides;
use super::trial::Plan;
use super::view::{View, text};
use super::{Listener, Verifier, names};

/// What a source file has in it if it holds tests or examples that run.
const SIGNS_OF_INLINE_TESTS: [&str; 5] =
    ["cfg(test", "test]", "import.meta.vitest", ">>> ", "/// ```"];

pub struct Split {
    /// Its tests, on the old source.
    pub tests: ChangeSet,
    /// Its source, with the old tests.
    pub source: ChangeSet,
    /// How the tests went on the whole change.
    pub evidence: Evidence,
}

impl Verifier {
    /// Runs nothing, and errs toward yes.
    pub fn may_change_tests(&self, base: &Base, tree: &ChangeSet) -> Result<bool> {
        let view = View::new(base, tree);
        let reach = Reach::of(&self.command.to_string(), &view);
        let unchanged = ChangeSet::default();
        let old = View::new(base, &unchanged);
        let from_first_test = |files: &View, path: &Path| {
            let mut text = text(files, path)?;
            Some(text.split_off(SIGNS_OF_INLINE_TESTS.iter().filter_map(|it| text.find(it)).min()?))
        };
        let may_be_test = |path: &Path| {
            self.test_files.matching(path).is_some()
                || reach.has(path)
                || path.to_string_lossy().to_lowercase().contains("test")
                || names::is_test_or_in_test_folder(path)
                || names::is_expected_output(path)
                || names::may_be_test_data(path)
                || from_first_test(&view, path) != from_first_test(&old, path)
        };
        let found = tree.changes().any(|(path, _)| may_be_test(path));
        old.close().and(view.close()).map(|()| found)
    }

    pub async fn split(
        &self,
        base: &Base,
        baseline: &Baseline,
        tree: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Split> {
        let record = Record::of(self, baseline)?;
        let whole = self.trial(base, &Plan::new(tree, Stage::Delivered), listener).await?;
        let sides = Sides::new(self, base, &[&record.trial, &whole]);
        Ok(Split {
            tests: sides.graft(tree, Direction::NewTests, None)?,
            source: sides.graft(tree, Direction::OriginalTests, None)?,
            evidence: whole.evidence,
        })
    }
}
