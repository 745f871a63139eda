//! Which runs of a verification start beside others, and when their results count.

use std::path::Path;

use donegate_core::verdict::{FindingKind, Progress, Reading, Stage, VerdictNote, some_of};
use donegate_ecosystems::{Direction, Hint, is_code};
use donegate_workspace::ChangeSet;
use futures::FutureExt;

use super::Trees;
use super::narrow::narrowing;
use super::runs::Judge;
use crate::error::Result;
use crate::run::{Guess, Plan, TestRun};
use crate::sides::Sides;

impl Judge<'_> {
    /// A run whose failures would count against the change.
    pub(super) async fn run_to_pass(&mut self, plan: &Plan<'_>) -> Result<TestRun> {
        let (run, had_company) = match self.take_guess(plan) {
            Some(run) => (run, true),
            None => {
                let guesses = match plan.stage {
                    Stage::Delivered => self.after_delivered(plan.patch)?,
                    _ => Vec::new(),
                };
                self.run_beside(plan, guesses).await?
            }
        };
        if !had_company || self.counts(plan, &run).await? {
            return Ok(self.keep(&plan.stage, run));
        }
        let alone = self.run(plan).await?;
        let mut failed = Vec::from_iter(run.evidence.failed().map(|test| &test.id));
        failed.retain(|id| !alone.evidence.failed().any(|it| it.id == **id));
        if !failed.is_empty() && alone.evidence.is_whole() {
            let message = format!(
                "These failed beside another run of the tests, and not alone: {}",
                some_of(failed)
            );
            self.notes.push(VerdictNote::new(FindingKind::Flaky, message));
        }
        Ok(alone)
    }

    pub(super) fn take_guess(&mut self, plan: &Plan<'_>) -> Option<TestRun> {
        let run = self.ahead.take(self.base, plan)?;
        (self.listener)(Progress::Began(plan.stage.clone()));
        Some(run)
    }

    /// Also says whether the run had company.
    pub(super) async fn run_beside(
        &mut self,
        plan: &Plan<'_>,
        guesses: Vec<Guess>,
    ) -> Result<(TestRun, bool)> {
        let (verifier, base) = (self.verifier, self.base);
        let guesses = verifier.fitting(base, guesses, verifier.room(false));
        let had_company = !guesses.is_empty();
        let main = verifier.run(base, plan, self.listener).boxed();
        let leads_on = |run: &TestRun| self.may_pass(plan, run);
        let (run, ahead) = verifier.beside(base, main, guesses, &leads_on).await?;
        self.ahead.add(ahead);
        Ok((run, had_company))
    }

    fn may_pass(&self, plan: &Plan<'_>, run: &TestRun) -> bool {
        if !plan.filter.is_empty() {
            return run.evidence.failed().next().is_none();
        }
        let judgement = self.apply_rule(run, Reading::Delivered);
        let may_be_excused = self.verifier.excuses_old_failures
            && judgement.regressed.is_empty()
            && !run.evidence.was_cut_short();
        judgement.holds() || may_be_excused
    }

    async fn counts(&self, plan: &Plan<'_>, run: &TestRun) -> Result<bool> {
        let reading = match plan.stage {
            Stage::OriginalTests => Reading::Originals,
            _ => Reading::Delivered,
        };
        let (verifier, judgement) = (self.verifier, self.apply_rule(run, reading));
        // These get whole reruns in any case, and must not escape that rule by one more.
        if judgement.may_be_flaky() && verifier.settings.flaky_reruns > 0 {
            return Ok(true);
        }
        let tolerated = &judgement.tolerated;
        verifier.counts_with_company(self.base, plan.patch, run, tolerated, self.listener).await
    }

    /// What runs next if `patch` passes as delivered.
    fn after_delivered(&self, patch: &ChangeSet) -> Result<Vec<Guess>> {
        let (verifier, before) = (self.verifier, &self.record.run.evidence);
        let would_run_again =
            verifier.excuses_old_failures && before.failed().count() > Plan::MOST_FILTERED;
        if would_run_again || verifier.room(false) == 0 {
            return Ok(Vec::new());
        }
        let mut sides = Sides::new(verifier, self.base, &[&self.record.run]);
        let is_new_test = |path: &&Path| {
            self.base.get(path).is_none() && is_code(path) && Hint::Test.matches_file(path)
        };
        let paths = patch.changes().map(|(path, _)| path);
        sides.suite.files.extend(paths.filter(is_new_test).map(Path::to_owned));
        let may_change = (!self.may_change.is_empty()).then_some(&self.may_change.files);
        let originals = sides.graft(patch, Direction::OriginalTests, may_change)?;
        if originals != *patch {
            return Ok(vec![Guess::of(self.guarded_plan(&originals, Stage::OriginalTests)?)]);
        }
        if before.invocations.is_empty() || !before.is_whole() {
            return Ok(Vec::new());
        }
        let targets = self.with_rule(|rule| Vec::from_iter(rule.targets().map(|it| it.id.clone())));
        let trees = Trees { patch, sides, strict: originals.clone(), originals };
        Ok(Vec::from_iter(self.marked_guess(&trees, &narrowing(&targets, before))))
    }
}
