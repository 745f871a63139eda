//! Taking a change apart into its tests and its source, to make a task of it.

use std::path::Path;

use donegate_core::verdict::{Baseline, Evidence, Stage};
use donegate_ecosystems::{Direction, Hint, Reach, facts, text};
use donegate_workspace::{Base, ChangeSet};

use crate::baseline::Record;
use crate::error::Result;
use crate::run::Plan;
use crate::sides::Sides;
use crate::tree::Tree;
use crate::{Listener, Verifier};

pub struct Split {
    /// The change's tests, on the old source.
    pub tests: ChangeSet,
    /// Its source, with the old tests.
    pub source: ChangeSet,
    /// How the tests went on the whole change.
    pub evidence: Evidence,
}

impl Verifier {
    /// Whether the change may touch tests. It runs nothing, and says yes when in doubt.
    pub fn may_change_tests(&self, base: &Base, patch: &ChangeSet) -> Result<bool> {
        let tree = Tree::new(base, patch);
        let reach = Reach::of(&self.command.to_string(), &tree);
        let unchanged = ChangeSet::default();
        let old = Tree::new(base, &unchanged);
        let from_first_test = |files: &Tree, path: &Path| {
            let mut text = text(files, path)?;
            Some(text.split_off(facts(|it| it.inline_tests).filter_map(|it| text.find(it)).min()?))
        };
        let may_be_test = |path: &Path| {
            self.test_files.matching(path).is_some()
                || reach.has(path)
                || path.to_string_lossy().to_lowercase().contains("test")
                || [Hint::Test, Hint::ExpectedOutput, Hint::Data].iter().any(|it| it.matches(path))
                || from_first_test(&tree, path) != from_first_test(&old, path)
        };
        let found = patch.changes().any(|(path, _)| may_be_test(path));
        old.close().and(tree.close()).map(|()| found)
    }

    pub async fn split(
        &self,
        base: &Base,
        baseline: &Baseline,
        patch: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Split> {
        let record = Record::of(self, baseline)?;
        let whole = self.run(base, &Plan::new(patch, Stage::Delivered), listener).await?;
        let sides = Sides::new(self, base, &[&record.run, &whole]);
        Ok(Split {
            tests: sides.graft(patch, Direction::NewTests, None)?,
            source: sides.graft(patch, Direction::OriginalTests, None)?,
            evidence: whole.evidence,
        })
    }
}
