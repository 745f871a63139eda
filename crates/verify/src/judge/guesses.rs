//! Which runs of a verification start beside others, and when their results count.

use donegate_core::verdict::{Ending, Finding, FindingKind, Progress, Reading, Stage};
use donegate_ecosystems::Direction;
use donegate_workspace::ChangeSet;
use futures::FutureExt;

use super::Trees;
use super::narrow::narrowing;
use super::runs::Judge;
use crate::error::Result;
use crate::run::{Guess, Plan, TestRun};
use crate::sides::Sides;

/// Company is taken to make a run at most this many times as long.
const SLOWDOWN: u32 = 4;
const ADVICE: &str = "If the change or its tests depend on timing or on chance, mend that.";
const REMEDY: &str = "If the tests need a quiet machine, set `verify.parallel_runs = 1`.";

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
        let item = self.not_seen_alone(plan, &run, &alone);
        self.unrepeated.extend(item);
        Ok(alone)
    }

    /// The load may be to blame, or the change may fail now and then. So a second run cannot make a
    /// pass of the first.
    fn not_seen_alone(&self, plan: &Plan<'_>, run: &TestRun, alone: &TestRun) -> Option<Finding> {
        let is_slow = alone.took * SLOWDOWN > self.verifier.settings.timeout;
        if is_slow && run.evidence.ending == Ending::TimedOut {
            return None;
        }
        let [first, again] = [run, alone].map(|it| self.apply_rule(it, reading_of(plan)).findings);
        let gone = first.iter().find(|it| !again.contains(it))?;
        let message = format!(
            "The tests did worse beside another run of them than alone. {}",
            gone.headline()
        );
        Some(Finding::item(FindingKind::Flaky, message).with_advice(ADVICE).with_remedy(REMEDY))
    }

    pub(super) fn take_guess(&mut self, plan: &Plan<'_>) -> Option<TestRun> {
        let run = self.ahead.take(self.base, plan)?;
        (self.listener)(Progress::Began(plan.stage.clone()));
        Some(run)
    }

    /// Also says whether the run had company.
    async fn run_beside(
        &mut self,
        plan: &Plan<'_>,
        guesses: Vec<Guess>,
    ) -> Result<(TestRun, bool)> {
        let (verifier, base) = (self.verifier, self.base);
        let guesses = verifier.fitting(base, guesses);
        let had_company = !guesses.is_empty();
        let main = verifier.run(base, plan, self.listener).boxed();
        let leads_on = |run: &TestRun| self.may_pass(run);
        let (run, ahead) = verifier.beside(base, main, guesses, &leads_on).await?;
        self.ahead.add(ahead);
        Ok((run, had_company))
    }

    fn may_pass(&self, run: &TestRun) -> bool {
        let judgement = self.apply_rule(run, Reading::Delivered);
        let may_be_excused = self.verifier.excuses_old_failures
            && judgement.regressed.is_empty()
            && !run.evidence.was_cut_short();
        judgement.holds() || may_be_excused
    }

    async fn counts(&self, plan: &Plan<'_>, run: &TestRun) -> Result<bool> {
        let (verifier, judgement) = (self.verifier, self.apply_rule(run, reading_of(plan)));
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
        if would_run_again || verifier.room() == 0 {
            return Ok(Vec::new());
        }
        let mut sides = Sides::new(verifier, self.base, &[&self.record.run]);
        sides.expect_new_tests(patch);
        let may_change = (!self.may_change.is_empty()).then_some(&self.may_change.files);
        let originals = sides.graft(patch, Direction::OriginalTests, may_change)?;
        let has_same_tests = originals == *patch;
        let (targets, has_target) = self.with_rule(|rule| {
            (Vec::from_iter(rule.targets().map(|it| it.id.clone())), rule.has_target())
        });
        // Nothing can prove such a change, and so its baseline will be doubted.
        let is_unproved =
            !(has_target || verifier.settings.refactor) && (has_same_tests || originals.is_empty());
        let mut guesses = Vec::new();
        if !has_same_tests {
            guesses.push(Guess::of(self.guarded_plan(&originals, Stage::OriginalTests)?));
        } else if !before.invocations.is_empty() && before.is_whole() {
            let trees = Trees::new(patch, sides, originals.clone(), originals);
            guesses.extend(trees.marked_guess(&narrowing(&targets, before)));
        }
        if is_unproved && self.may_be_stale && verifier.setup_for(self.base, patch).is_none() {
            guesses.push(Guess::of(Plan::new(&ChangeSet::default(), Stage::BaseNow)));
        }
        Ok(guesses)
    }
}

fn reading_of(plan: &Plan<'_>) -> Reading {
    if plan.stage == Stage::OriginalTests { Reading::Originals } else { Reading::Delivered }
}
