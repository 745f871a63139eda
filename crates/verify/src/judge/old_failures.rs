//! For work that has no stated task: a failure that was there before may stay, as long as the
//! change leaves its test alone.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::{Evidence, LoadError, TestResult};
use donegate_workspace::ChangeSet;

use super::edits::Edits;
use super::runs::Judge;
use crate::Verifier;
use crate::error::Result;
use crate::sides::Sides;

impl Verifier {
    /// Old failures that still fail as delivered, with their lines unchanged, are then no targets.
    /// The others are, so a fix is proof, and an edit, a removal or a skip is caught.
    #[must_use]
    pub fn excusing_old_failures(self) -> Self {
        Self { excuses_old_failures: true, ..self }
    }
}

impl Judge<'_> {
    /// `originals` is `patch` with every original test.
    pub(super) fn excuse_old_failures(
        &mut self,
        sides: &Sides,
        originals: &ChangeSet,
        patch: &ChangeSet,
        delivered: &Evidence,
    ) -> Result<()> {
        if !self.verifier.excuses_old_failures {
            return Ok(());
        }
        let (before, named) = (&self.record.run.evidence, &self.record.must_pass);
        let failed = BTreeSet::from_iter(before.failed().map(|test| &test.id));
        let is_old = |test: &&TestResult| {
            (failed.contains(&test.id) || before.errors().any(|error| error.covers(test)))
                && !named.iter().any(|entry| test.is_named_by(entry))
        };
        let still_failing = Vec::from_iter(delivered.failed().filter(is_old));
        let edits = Edits::read(sides, originals, patch, still_failing.iter().copied())?;
        let is_untouched = |test: &TestResult| {
            edits.before(test).map(|it| it.lines()) == edits.after(test).map(|it| it.lines())
        };
        let is_old_error = |error: &&LoadError| {
            let is_edited = |file: &String| edits.changed().any(|it| it.path == Path::new(file));
            before.errors().any(|old| old.scope == error.scope)
                && !error.file.as_ref().is_some_and(is_edited)
        };
        let tests = still_failing.iter().filter(|it| is_untouched(it)).map(|it| it.id.clone());
        let errors = delivered.errors().filter(is_old_error).map(|it| it.scope.clone());
        let excused = Vec::from_iter(tests.chain(errors));
        // An earlier round may have excused what has passed on the base since.
        self.record.superseded.retain(|id| !self.recovered.contains(id));
        self.record.superseded.extend(excused);
        Ok(())
    }
}
