//! Telling a flaky test from a broken one, in a fixed number of runs.

use donegate_core::verdict::{FindingKind, Judgement, Reading, Stage, VerdictNote, some_of};
use donegate_workspace::ChangeSet;

use super::runs::Judge;
use crate::error::Result;
use crate::run::TestRun;

impl Judge<'_> {
    pub(super) async fn learn_from_base(&mut self, runs: u8) -> Result<()> {
        for number in 1..=runs {
            let again = self.on_base(number).await?;
            self.record.variation.learn(&self.record.run.evidence, &again.evidence);
        }
        Ok(())
    }

    async fn rerun(&mut self, patch: &ChangeSet, reading: Reading) -> Result<(TestRun, Judgement)> {
        self.reruns += 1;
        let run = self.guarded_run(patch, Stage::Rerun).await?;
        let judgement = self.apply_rule(&run, reading);
        Ok((run, judgement))
    }

    /// The whole suite runs again, since a test may fail only after another. A pass never ends
    /// the reruns: the failure is forgiven if they all pass, or if the test is flaky on the base.
    pub(super) async fn rerun_failed(
        &mut self,
        patch: &ChangeSet,
        first: TestRun,
        mut judgement: Judgement,
        reading: Reading,
    ) -> Result<(TestRun, Judgement)> {
        let (allowed, mut passes) = (self.verifier.settings.flaky_reruns, Vec::new());
        for number in 0..allowed {
            let (run, again) = self.rerun(patch, reading).await?;
            if number == 0 && again.regressed == judgement.regressed {
                return Ok((first, judgement));
            }
            passes.extend(again.holds().then_some((run, again)));
        }
        let (passed, suspects) = (passes.len(), some_of(&judgement.regressed));
        let Some(pass) = passes.pop() else { return Ok((first, judgement)) };
        let account =
            format!("Flaky: {suspects} failed, then passed in {passed} of {allowed} reruns");
        if passed < usize::from(allowed) {
            self.learn_from_base(allowed).await?;
            if !judgement.regressed.iter().all(|id| self.record.variation.flaky.contains(id)) {
                judgement.find(
                    FindingKind::Flaky,
                    format!("{account}, and never fails without the change"),
                );
                return Ok((first, judgement));
            }
        }
        self.notes.push(VerdictNote::new(FindingKind::Flaky, account));
        Ok(pass)
    }

    /// One pass says little about a target that sometimes passed before.
    pub(super) async fn rerun_flaky_targets(
        &mut self,
        patch: &ChangeSet,
        reading: Reading,
        judgement: &mut Judgement,
    ) -> Result<()> {
        let flaky =
            some_of(judgement.fixed.iter().filter(|id| self.record.variation.flaky.contains(*id)));
        for _ in 0..self.verifier.settings.flaky_reruns {
            if judgement.holds()
                && !flaky.is_empty()
                && !self.rerun(patch, reading).await?.1.holds()
            {
                judgement.find(
                    FindingKind::Flaky,
                    format!("Still flaky: {flaky} passed, and a rerun failed"),
                );
            }
        }
        Ok(())
    }
}
