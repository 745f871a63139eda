//! Tests that the agent never sees. It learns only whether they pass; their raw reports are for a
//! person.

use donegate_core::verdict::{
    Evidence, Finding, FindingKind, Outcome, Reading, Rule, Stage, TestResult, Verification,
};
use donegate_ecosystems::Suite;
use donegate_workspace::ChangeSet;

use super::runs::Judge;
use crate::baseline::hidden::{Hidden, fail_to_load, failures, is_in, took_part};
use crate::error::Result;
use crate::run::Plan;
use crate::sides::Sides;

impl Judge<'_> {
    /// The hidden tests run last, and only for a change that nothing else refuses.
    pub(super) async fn run_hidden_tests(
        &mut self,
        originals: &ChangeSet,
        visible: &Evidence,
        verification: &mut Verification,
    ) -> Result<()> {
        let Some(hidden) = self.record.hidden.clone().filter(|_| !verification.is_refusal()) else {
            return Ok(());
        };
        let kinds = [FindingKind::TestChanged, FindingKind::TestRemoved];
        let are_altered = verification.findings.iter().any(|it| kinds.contains(&it.kind));
        let passed = self.hidden_tests_pass(&hidden, originals, visible, are_altered).await?;
        verification.hidden_tests_passed = Some(passed);
        if !passed {
            let message = "The hidden tests failed. Solve the general case, not only the tests \
                that you can see";
            verification.add(Finding::new(FindingKind::HiddenTests, message));
        }
        Ok(())
    }

    /// Whether the hidden tests have stopped failing on the base, and so prove nothing of `patch`.
    pub(super) async fn hidden_tests_recovered(&mut self, patch: &ChangeSet) -> Result<bool> {
        let Some(hidden) = self.record.hidden.clone().filter(|it| it.fails_on_base) else {
            return Ok(false);
        };
        let (verifier, base) = (self.verifier, self.base_to_compare(patch).await?);
        let files = ChangeSet::load(verifier.blobs(), hidden.files)?;
        // This bypasses `Self::run`, since the reports under `hidden/` are those of the change.
        let run = verifier.run(&base, &Plan::new(&files, Stage::Hidden), self.listener).await?;
        self.runs += 1;
        let (then, now) = (&hidden.run.evidence, &run.evidence);
        let visible = &self.record.run.evidence;
        let still_fail = (fail_to_load(then, visible) && fail_to_load(now, visible))
            || failures(now, visible).iter().any(|id| {
                then.tests().find(|it| it.id == *id).is_none_or(|it| it.outcome == Outcome::Failed)
            });
        if !still_fail {
            verifier.cache.remove(verifier.hidden_key(self.base, hidden.files));
            self.record.hidden = Some(Hidden { run, fails_on_base: false, ..hidden });
        }
        Ok(!still_fail)
    }

    /// Whether the hidden tests pass beside the original ones, which did as `visible` shows. The
    /// change's own tests and settings are not there to interfere. Visible tests that
    /// `are_altered` go to a person, and do not count here.
    async fn hidden_tests_pass(
        &mut self,
        hidden: &Hidden,
        originals: &ChangeSet,
        visible: &Evidence,
        are_altered: bool,
    ) -> Result<bool> {
        let files = ChangeSet::load(self.verifier.blobs(), hidden.files)?;
        let mut sides = Sides::new(self.verifier, self.base, &[&self.record.run, &hidden.run]);
        sides.suite.files.extend(Suite::of(&visible.invocations).files);
        let patch = sides.lay_over(originals, &files)?;
        let run = self.guarded_run(&patch, Stage::Hidden).await?;

        let (record, all) = (&self.record, &self.verifier.settings.must_pass);
        // A hidden test is not excused because the change broke a visible one of the same name.
        let failed_before =
            |test: &TestResult| record.run.evidence.failed().any(|it| it.id == test.id);
        let failing = visible.failed().filter(|test| !is_in(&files, test) || failed_before(test));
        let failing = failing.map(|test| &test.id).filter(|id| !record.superseded.contains(*id));
        let excused = failing.chain(visible.errors().map(|error| &error.scope)).cloned().collect();
        let is_visible = |test: &TestResult| record.run.evidence.tests().any(|it| it.id == test.id);
        let may_change = |test: &TestResult| {
            !is_in(&files, test)
                && ((are_altered && is_visible(test) && test.file.is_some())
                    || self.may_change.covers(test))
        };
        let rule = Rule {
            before: &hidden.run.evidence,
            // They all must pass, unless the user has picked among them.
            must_pass: if all.len() > record.must_pass.len() { all } else { &[] },
            refactor: false,
            excused: &excused,
            variation: &record.variation,
            may_change: &may_change,
        };
        let mut judgement = rule.judge(&run.evidence, Reading::Originals);
        let picked: Vec<String> =
            all.iter().filter(|it| !record.must_pass.contains(it)).cloned().collect();
        Rule { must_pass: &picked, ..rule }.judge_named(&run.evidence, &mut judgement);
        if judgement.holds() {
            self.check_tripwires(&run, Reading::Originals, &mut judgement).await?;
        }
        let told = judgement.findings.iter().map(|it| format!("{}\n", it.message));
        self.reports.insert("hidden/findings.txt".into(), told.collect());
        Ok(judgement.holds() && took_part(self.base, &files, &run.evidence, visible))
    }
}
