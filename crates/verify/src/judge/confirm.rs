//! A baseline's failure counts only if the base still has it after the change has passed. The
//! baseline may be days old, and even within a run a service can come back or a date go by.

use std::collections::BTreeSet;

use donegate_core::verdict::{Evidence, Outcome, Stage, TestResult};
use donegate_workspace::{Base, ChangeSet};

use super::runs::Judge;
use crate::error::Result;
use crate::run::{Plan, TestRun, fails_alike};

impl Judge<'_> {
    /// Whether the baseline's failures hold for a pass of `patch`. If not, the record now has the
    /// base's current results, and the patch must be judged again.
    pub(super) async fn confirm_failures(
        &mut self,
        patch: &ChangeSet,
        tolerated: &[String],
        rests_on_hidden: bool,
    ) -> Result<bool> {
        let mut recovered = self.recovered_tests(patch, tolerated).await?;
        if (rests_on_hidden || !recovered.is_empty()) && self.hidden_tests_recovered(patch).await? {
            recovered.push("the hidden tests".into());
        }
        let holds = recovered.is_empty();
        self.recovered.extend(recovered);
        Ok(holds)
    }

    /// Whether a test that passed in a cached baseline fails on the base now. If so, the record has
    /// the base's current results, as a fresh baseline would.
    pub(super) async fn base_has_new_failures(&mut self, patch: &ChangeSet) -> Result<bool> {
        let unchanged = ChangeSet::default();
        let plan = Plan::new(&unchanged, Stage::BaseNow);
        if let Some(early) = self.take_guess(&plan)
            && early.evidence.ending == self.record.run.evidence.ending
            && self.new_failures(&early.evidence).next().is_none()
        {
            self.keep(&plan.stage, early);
            return Ok(false);
        }
        // A failure in company may come from the load.
        let now = self.run_on_base_now(patch, &[]).await?;
        let is_stale = self.new_failures(&now.evidence).next().is_some();
        if is_stale {
            self.record.run = now;
            self.verifier.forget_baseline(self.base);
        }
        Ok(is_stale)
    }

    /// The tests that passed in the baseline, and fail `now`.
    fn new_failures<'e>(&'e self, now: &'e Evidence) -> impl Iterator<Item = &'e TestResult> {
        let passed = self.record.run.evidence.tests().filter(|it| it.outcome == Outcome::Passed);
        let failed = BTreeSet::from_iter(now.failed().map(|it| &it.id));
        passed.filter(move |was| failed.contains(&was.id))
    }

    /// The base to compare `patch` with. A set-up command that runs again for the tree may install
    /// newer packages, so the base gets them too.
    pub(super) async fn base_to_compare(&mut self, patch: &ChangeSet) -> Result<Base> {
        if let Some(base) = &self.base_now {
            return Ok(base.clone());
        }
        let base = self.verifier.set_up_as_for(self.base, patch, self.listener).await?;
        Ok(self.base_now.insert(base).clone())
    }

    async fn recovered_tests(
        &mut self,
        patch: &ChangeSet,
        tolerated: &[String],
    ) -> Result<Vec<String>> {
        let rule = self.record.rule(self.verifier);
        let needs_all = rule.relies_on_whole_run();
        let relied_on: Vec<TestResult> = rule.relied_on(tolerated).into_iter().cloned().collect();
        if relied_on.is_empty() && !needs_all {
            return Ok(Vec::new());
        }
        let narrow = !needs_all && relied_on.len() <= Plan::MOST_FILTERED;
        let filter = Vec::from_iter(relied_on.iter().filter(|_| narrow).map(|it| it.id.clone()));
        let mut now = self.run_on_base_now(patch, &filter).await?;
        if narrow && ran(&now.evidence) < ran(&self.record.run.evidence) {
            // A test may fail alone for another reason, or fail only after the others.
            if relied_on.iter().all(|was| now.evidence.failed().any(|it| fails_alike(was, it))) {
                return Ok(Vec::new());
            }
            now = self.run_on_base_now(patch, &[]).await?;
        }
        let mut recovered = self.with_rule(|rule| rule.recovered(&now.evidence, tolerated));
        // A flaky test that `must_pass` names may take a few runs to fail.
        for _ in 0..self.verifier.settings.flaky_reruns {
            if recovered.iter().any(|id| self.record.variation.flaky.contains(id)) {
                now = self.run_on_base_now(patch, &[]).await?;
                let again = self.with_rule(|rule| rule.recovered(&now.evidence, tolerated));
                recovered.retain(|id| again.contains(id));
            }
        }
        if !recovered.is_empty() {
            self.replace_baseline(now);
        }
        Ok(recovered)
    }

    async fn run_on_base_now(&mut self, patch: &ChangeSet, filter: &[String]) -> Result<TestRun> {
        let (base, unchanged) = (self.base_to_compare(patch).await?, ChangeSet::default());
        self.run_on(&base, &Plan { filter, ..Plan::new(&unchanged, Stage::BaseNow) }).await
    }

    fn replace_baseline(&mut self, now: TestRun) {
        // A failure that has only just appeared must not become a target that the change "fixes".
        let flaky = Vec::from_iter(self.new_failures(&now.evidence).map(|test| test.id.clone()));
        self.record.variation.flaky.extend(flaky);
        self.record.run = now;
        self.verifier.forget_baseline(self.base);
    }
}

fn ran(evidence: &Evidence) -> u64 {
    let counts = evidence.counts();
    counts.passed + counts.failed
}
