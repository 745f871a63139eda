//! Passing tests are not enough: something must show that the change is why they pass.

use donegate_core::verdict::{
    Evidence, Finding, FindingKind, Judgement, Proof, Stage, Verification, some_of,
};
use donegate_ecosystems::Direction;
use donegate_workspace::ChangeSet;

use super::listed;
use super::runs::Judge;
use crate::error::Result;
use crate::run::Plan;
use crate::sides::Sides;

/// A change whose test results satisfy the verdict's rule.
pub(super) struct Passed<'a> {
    pub(super) patch: &'a ChangeSet,
    pub(super) originals: &'a ChangeSet,
    /// A run of the old tests alone on the new source, which knows more of them than a baseline
    /// that could not load them.
    pub(super) old_tests: Option<&'a Evidence>,
    pub(super) delivered: &'a Evidence,
    pub(super) judgement: &'a Judgement,
}

impl Judge<'_> {
    pub(super) async fn prove(
        &mut self,
        passed: &Passed<'_>,
        sides: &Sides<'_>,
        verification: &mut Verification,
    ) -> Result<()> {
        let required = self.verifier.settings.require_new_test;
        if passed.patch.is_empty() {
            let message = self.lost_targets().unwrap_or_else(|| "Nothing was changed".into());
            verification.block(Finding::new(FindingKind::NoChange, message));
            return Ok(());
        }
        verification.proof = self.proof_without_new_test(passed);
        if verification.proof.is_some() && !required {
            return Ok(());
        }
        let new_tests = sides.graft(passed.patch, Direction::NewTests, None)?;
        if let Some(proving) = self.tests_that_fail_on_old_source(passed, &new_tests).await? {
            verification.proof.get_or_insert(Proof::NewTest);
            verification.proving = listed(&proving);
            return Ok(());
        }
        let why = match (new_tests.is_empty(), required) {
            (false, _) => "No new test fails on the old source",
            (true, true) => "The task asks for a new test",
            (true, false) => "No test failed before the change, so a pass proves nothing",
        };
        let lost = self.lost_targets().filter(|_| new_tests.is_empty() && !required);
        let message = lost.unwrap_or_else(|| {
            format!(
                "{why}. Add one that the test command runs, and that fails without the change and \
                 passes with it"
            )
        });
        verification.block(Finding::new(FindingKind::NothingProved, message));
        Ok(())
    }

    fn lost_targets(&self) -> Option<String> {
        (!self.recovered.is_empty()).then(|| {
            format!(
                "What failed at the start now passes without any change, so a pass proves nothing: \
                 {}\nThe cause lay outside the source, as with a service that was down. If the \
                 goal still needs a change, add a test that fails without it. If not, say so and \
                 stop",
                some_of(&self.recovered)
            )
        })
    }

    fn proof_without_new_test(&self, passed: &Passed) -> Option<Proof> {
        let Judgement { fixed, loaded, .. } = passed.judgement;
        // If the original tests ran on unchanged source, any difference in their results is chance.
        let caused = !passed.originals.is_empty() || !self.may_change.is_empty();
        let proofs = [
            (Proof::FixedTests, caused && !(fixed.is_empty() && loaded.is_empty())),
            (Proof::ExitStatus, caused && self.with_rule(|rule| rule.command_is_target())),
            (Proof::HiddenTests, self.record.hidden.as_ref().is_some_and(|it| it.fails_on_base)),
            (Proof::SameBehaviour, self.verifier.settings.refactor),
        ];
        proofs.into_iter().find(|(_, holds)| *holds).map(|(proof, _)| proof)
    }

    /// `None` if there is no such test, and an empty list if only the exit status shows one.
    async fn tests_that_fail_on_old_source(
        &mut self,
        passed: &Passed<'_>,
        new_tests: &ChangeSet,
    ) -> Result<Option<Vec<String>>> {
        if new_tests.is_empty() || new_tests == passed.patch {
            return Ok(None);
        }
        let base = self.base_to_compare(passed.patch).await?;
        let old = self.run_on(&base, &Plan::new(new_tests, Stage::OldSource)).await?;
        let known = passed.old_tests.unwrap_or(&self.record.run.evidence);
        let proving = self.with_rule(|rule| rule.proving(known, passed.delivered, &old.evidence));
        let by_status = passed.delivered.invocations.is_empty() && !old.evidence.succeeded();
        Ok((!old.set_up_failed && (by_status || !proving.is_empty())).then_some(proving))
    }
}
