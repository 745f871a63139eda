//! Passing tests are not enough: something must show that the change is why they pass.

use std::path::Path;
use std::time::Duration;

use donegate_core::verdict::{
    Evidence, Finding, FindingKind, Judgement, Proof, Stage, Verification, some_of,
};
use donegate_ecosystems::{Direction, is_code, is_documentation};
use donegate_workspace::ChangeSet;
use futures::FutureExt;

use super::edits::Edits;
use super::originals::Comparison;
use super::runs::Judge;
use super::{Trees, listed};
use crate::error::Result;
use crate::run::Plan;

const ADD_A_TEST: &str = "Add a test that the test command runs, and that fails without the change \
    and passes with it.";
const SHALLOW: &str = "These do not depend on what the change does. They cannot fail, or check only a \
    name, a mock or the text of the source";
const ASSERT: &str = "Add a test that calls the new code, and fails unless its result is right.";
const REFACTOR: &str = "If behaviour was not meant to change, `--refactor` says so.";

/// A change whose test results satisfy the verdict's rule.
pub(super) struct Passed<'a> {
    pub(super) trees: &'a Trees<'a>,
    pub(super) comparison: &'a Comparison,
    pub(super) delivered: &'a Evidence,
    pub(super) judgement: &'a Judgement,
    /// How long the delivered run took.
    pub(super) took: Duration,
}

impl Judge<'_> {
    /// Gives the ids of the new tests that prove the change, if it needs any.
    pub(super) async fn prove(
        &mut self,
        passed: &Passed<'_>,
        verification: &mut Verification,
    ) -> Result<Vec<String>> {
        let (required, trees) = (self.verifier.settings.require_new_test, passed.trees);
        if trees.patch.is_empty() {
            let message = self.lost_targets().unwrap_or_else(|| "Nothing was changed".into());
            verification.add(Finding::new(FindingKind::NoChange, message));
            return Ok(Vec::new());
        }
        let mut proof = self.proof_without_new_test(passed);
        let (mut proving, mut shallow) = (None, None);
        if proof.is_none() || required {
            proving = self.prove_narrowly(passed).boxed().await?;
            if proving.is_none()
                && let Some(mut tests) = self.tests_that_fail_on_old_source(passed).await?
            {
                let names = if tests.is_empty() { "the new tests".into() } else { some_of(&tests) };
                let experiments = self.experiments(passed)?;
                if self.depends_on_behaviour(passed, experiments, &mut tests, &[]).await? {
                    proving = Some(tests);
                } else {
                    shallow = Some(format!("{SHALLOW}: {names}"));
                }
            }
        }
        if proving.is_some() {
            proof.get_or_insert(Proof::NewTest);
        } else if required {
            let why = shallow.as_deref().unwrap_or("The task asks for a new test");
            verification
                .add(Finding::new(FindingKind::NothingProved, format!("{why}. {ADD_A_TEST}")));
        }
        if !verification.is_refusal() {
            let by_check = self.prove_by_check(trees.patch, proof.is_none(), verification).await?;
            verification.proof = proof.or(by_check);
            if verification.proof.is_none() {
                let shallow = shallow
                    .map(|it| Finding::item(FindingKind::NothingProved, it).with_advice(ASSERT));
                verification.add(shallow.unwrap_or_else(|| self.nothing_proved(trees)));
            }
        }
        let proving = proving.unwrap_or_default();
        verification.proving = listed(&proving);
        Ok(proving)
    }

    fn nothing_proved(&self, trees: &Trees) -> Finding {
        let item = |what: &str| Finding::item(FindingKind::NothingProved, what);
        let paths = |patch: &ChangeSet| {
            let paths = patch.changes().map(|(path, _)| path).filter(|it| !is_documentation(it));
            Vec::from_iter(paths.map(Path::to_owned))
        };
        let (all, source) = (paths(trees.patch), paths(&trees.strict));
        let names = some_of(source.iter().map(|path| path.to_string_lossy()));
        let unproved = |what| {
            format!(
                "No test fails without the change, so nothing proves it. It changes {what}: {names}"
            )
        };
        match self.lost_targets() {
            Some(message) => item(&message).with_advice(ADD_A_TEST),
            None if all.is_empty() => item("Only documentation changed, which no test can prove."),
            None if source.is_empty() => {
                item("Only tests changed, and they pass on the source as it was.")
                    .with_advice("If the goal needs a change to the source, make it.")
            }
            None if source.iter().any(|path| is_code(path)) => {
                item(&unproved("source")).with_advice(ADD_A_TEST).with_remedy(REFACTOR)
            }
            None => item(&unproved("settings or data, and no source")).with_advice(ADD_A_TEST),
        }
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
        let caused = !passed.trees.originals.is_empty() || !self.may_change.is_empty();
        // A command may still fail for an old failure that is excused.
        let is_mended =
            passed.delivered.succeeded() && self.with_rule(|rule| rule.command_is_target());
        let proofs = [
            (Proof::FixedTests, caused && !(fixed.is_empty() && loaded.is_empty())),
            (Proof::ExitStatus, caused && is_mended),
            (Proof::HiddenTests, self.record.hidden.as_ref().is_some_and(|it| it.fails_on_base)),
            (Proof::SameBehaviour, self.verifier.settings.refactor),
        ];
        proofs.into_iter().find(|(_, holds)| *holds).map(|(proof, _)| proof)
    }

    /// The delivered tests on the old source, run once a verdict. `None` if that can show nothing.
    pub(super) async fn on_old_source(&mut self, trees: &Trees<'_>) -> Result<Option<Evidence>> {
        if self.old_source.is_none() {
            let new_tests = trees.sides.graft(trees.patch, Direction::NewTests, None)?;
            self.old_source = self.run_on_old_source(trees.patch, &new_tests, &[]).await?;
        }
        Ok(self.old_source.clone())
    }

    pub(super) async fn run_on_old_source(
        &mut self,
        patch: &ChangeSet,
        new_tests: &ChangeSet,
        filter: &[String],
    ) -> Result<Option<Evidence>> {
        if new_tests.is_empty() || new_tests == patch {
            return Ok(None);
        }
        let base = self.base_to_compare(patch).await?;
        let plan = Plan { filter, ..Plan::new(new_tests, Stage::OldSource) };
        let run = self.run_on(&base, &plan).await?;
        Ok((!run.set_up_failed && run.failed_service.is_none()).then_some(run.evidence))
    }

    /// The tests that pass as delivered, and that the `old` source's run shows to be proof.
    pub(super) fn proving(&self, passed: &Passed, edits: &Edits, old: &Evidence) -> Vec<String> {
        let Passed { trees, comparison, delivered, .. } = passed;
        // The old tests on the new source know more than a baseline that could not load them.
        // Where the task may change files of tests, that run has the new ones too.
        let is_of_old_tests = comparison.originals_pass && trees.strict == trees.originals;
        let known =
            if is_of_old_tests { &comparison.on_originals } else { &self.record.run.evidence };
        let is_edited = |test: &_| edits.has_new_line(test);
        self.with_rule(|rule| rule.proving(known, delivered, old, &comparison.renamed, &is_edited))
    }

    /// `None` if there is no such test, and an empty list if only the exit status shows one.
    async fn tests_that_fail_on_old_source(
        &mut self,
        passed: &Passed<'_>,
    ) -> Result<Option<Vec<String>>> {
        let Passed { trees, delivered, .. } = passed;
        let edits = Edits::read(&trees.sides, &trees.strict, trees.patch, std::iter::empty())?;
        if let Some(old) = self.on_old_source(trees).await? {
            let mut proving = self.proving(passed, &edits, &old);
            proving.retain(|id| !self.has_passed_on_old_source(id));
            if !proving.is_empty() || (delivered.invocations.is_empty() && !old.succeeded()) {
                return Ok(Some(proving));
            }
        }
        // The new tests came with the tools that they need, and an upgrade that is the fix may have
        // come along. Without any of them, only a test that runs and fails is proof.
        let mut new_tests = trees.sides.graft(trees.patch, Direction::NewTests, None)?;
        let paths = new_tests.changes().map(|(path, _)| path.to_owned());
        let manifests =
            Vec::from_iter(paths.filter(|it| self.verifier.manifests.matching(it).is_some()));
        manifests.iter().for_each(|path| new_tests.revert(path));
        if manifests.is_empty() || trees.strict.is_empty() {
            return Ok(None);
        }
        let Some(old) = self.run_on_old_source(trees.patch, &new_tests, &[]).await? else {
            return Ok(None);
        };
        let mut proving = self.proving(passed, &edits, &old);
        proving.retain(|id| old.failed().any(|test| test.id == *id));
        Ok(Some(proving).filter(|it| !it.is_empty()))
    }
}
