//! What the rule asks of each test.

use super::{Reading, Required, Rule};
use crate::verdict::pairing::Pairs;
use crate::verdict::{
    Altered, Evidence, FindingKind, Judgement, Outcome, TestChange, TestResult, Unmet,
};

impl Rule<'_> {
    pub(super) fn judge_tests(
        &self,
        after: &Evidence,
        reading: Reading,
        judgement: &mut Judgement,
    ) {
        let mut before: Vec<&TestResult> = self.before.tests().collect();
        before.sort_by_cached_key(|test| self.required(test));
        // A failing test must keep its exact id, or the source could swap it for a passing case.
        let may_differ =
            |test: &TestResult| reading == Reading::Delivered || test.outcome != Outcome::Failed;
        let pairs = Pairs::new(&before, after, self.variation, may_differ);
        let (mut failed, mut skipped, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (&was, &now) in before.iter().zip(&pairs.found) {
            let allowed = (self.may_change)(was);
            let required = match self.required(was) {
                _ if allowed && reading == Reading::Originals => Required::None,
                Required::Pass if allowed && !self.is_named(was) => Required::NotFail,
                required => required,
            };
            self.note_change(was, now, after, judgement);
            let outcome = now.map(|now| now.outcome);
            let is_unmet = match required {
                Required::Pass => outcome != Some(Outcome::Passed),
                Required::NotFail => outcome == Some(Outcome::Failed),
                Required::None => false,
            };
            let is_target = was.outcome == Outcome::Failed;
            judgement.unmet.extend(is_unmet.then(|| Unmet {
                test: was.clone(),
                now: outcome,
                is_target,
            }));
            match now.map(|now| (now, now.outcome)) {
                Some((now, Outcome::Failed)) if required == Required::None => {
                    judgement.tolerated.push(now.id.clone());
                }
                Some((now, Outcome::Failed)) => {
                    failed.push(now);
                    let regressed = was.outcome == Outcome::Passed;
                    judgement.regressed.extend(regressed.then(|| now.id.clone()));
                }
                Some((now, Outcome::Passed)) => {
                    let mended =
                        was.outcome == Outcome::Failed && self.required(was) == Required::Pass;
                    judgement.fixed.extend(mended.then(|| now.id.clone()));
                }
                Some((now, _)) if required == Required::Pass => skipped.push(now),
                None if required == Required::Pass => missing.push(was),
                _ => {}
            }
        }
        failed.extend(self.judge_unmatched(&pairs.unmatched, reading, judgement));
        judgement.ids_may_vary = missing.iter().take(50).any(|it| pairs.has_unmatched_near(it));
        if reading == Reading::Delivered {
            missing.retain(|test| self.is_named(test));
            skipped.retain(|test| self.is_named(test));
        }
        // What kept a test from running is a finding already.
        let unloaded = judgement.findings.iter().any(|it| it.kind == FindingKind::LoadFailed);
        missing.retain(|it| !(after.was_cut_short() || (unloaded && after.could_not_load(it))));
        judgement.failures.extend(failed.iter().map(|test| (*test).into()));
        judgement.find_tests(FindingKind::TestsFailed, &failed, "failed");
        let what = "must pass, and did not run";
        judgement.find_tests(FindingKind::TestsMissing, &missing, what);
        let what = "must pass, and may not be skipped or expected to fail";
        judgement.find_tests(FindingKind::TestsSkipped, &skipped, what);
    }

    /// Judges the tests that the earlier run lacked, and returns those whose failure is not
    /// allowed.
    fn judge_unmatched<'t>(
        &self,
        unmatched: &[&'t TestResult],
        reading: Reading,
        judgement: &mut Judgement,
    ) -> Vec<&'t TestResult> {
        let mut failed = Vec::new();
        for &test in unmatched {
            let unseen = self.before.could_not_load(test);
            let target = self.is_named(test) || !self.is_lenient();
            let altered = reading == Reading::Originals && (self.may_change)(test);
            match test.outcome {
                Outcome::Failed if (unseen && !target) || altered || self.is_excused(test) => {
                    judgement.tolerated.push(test.id.clone());
                }
                Outcome::Failed => {
                    failed.push(test);
                    let now = Some(Outcome::Failed);
                    judgement.unmet.push(Unmet { test: test.clone(), now, is_target: unseen });
                }
                Outcome::Passed if unseen && target => judgement.loaded.push(test.id.clone()),
                Outcome::Skipped if unseen && target => {
                    judgement.skipped_once_loaded.push(test.id.clone());
                }
                _ => {}
            }
            judgement.added.push(test.id.clone());
        }
        failed
    }

    fn note_change(
        &self,
        was: &TestResult,
        now: Option<&TestResult>,
        after: &Evidence,
        judgement: &mut Judgement,
    ) {
        let how = match now {
            None if !after.could_not_load(was) => Altered::Removed,
            Some(now) if now.id != was.id && !self.variation.id_varies(was) => {
                Altered::MovedTo(now.id.clone())
            }
            _ => return,
        };
        let allowed = (self.may_change)(was);
        judgement.changes.push(TestChange { name: was.id.clone(), how, allowed });
    }

    /// Each entry of `must_pass` names a test that passes, even if the baseline had none.
    pub fn judge_named(&self, after: &Evidence, judgement: &mut Judgement) {
        for entry in self.must_pass {
            let passes =
                |test: &TestResult| test.outcome == Outcome::Passed && test.is_named_by(entry);
            let was_judged = |test: &TestResult| {
                self.required(test) == Required::Pass && test.is_named_by(entry)
            };
            if !after.tests().any(passes) && !self.before.tests().any(was_judged) {
                let message = format!("No test whose id contains `{entry}` ran and passed");
                judgement.find(FindingKind::TestsMissing, message);
            }
        }
    }
}
