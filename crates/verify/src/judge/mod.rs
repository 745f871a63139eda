//! One verification, from the patch to the verdict.

mod checks;
mod confirm;
mod flaky;
mod hidden;
mod patch;
mod proof;
mod runs;
mod secrets;

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::text::{clip, one_line};
use donegate_core::verdict::{
    Altered, Baseline, Evidence, Failure, Feedback, Finding, FindingKind, Judgement, Proof,
    Reading, Rule, Shortlist, Stage, TestChange, Verdict, Verification, some_of,
};
use donegate_ecosystems::Direction;
use donegate_workspace::{Base, Change, ChangeSet};

use crate::error::Result;
use crate::run::{Plan, TestRun};
use crate::sides::Sides;
use crate::{Listener, Verifier};
use proof::Passed;
use runs::Judge;

/// How many names of each kind an event holds. The reports hold them all.
const LISTED: usize = 100;
/// How often one verification may find the base changed, and judge again.
const MOST_BASELINES: usize = 3;

impl Verifier {
    /// The verdict on `patch`. `approved_tests` adds to `verify.may_change`.
    pub async fn verify(
        &self,
        base: &Base,
        baseline: &Baseline,
        patch: &ChangeSet,
        approved_tests: &[String],
        listener: Listener<'_>,
    ) -> Result<Verification> {
        let mut judge = Judge::open(self, base, baseline, approved_tests, listener)?;
        let mut may_be_stale = baseline.reused;
        for _ in 0..MOST_BASELINES {
            let judged = judge.judge(patch).await?;
            let Judged { judgement, verification, .. } = &judged;
            let is_unproved =
                verification.findings.iter().any(|it| it.kind == FindingKind::NothingProved);
            if (is_unproved || !judgement.regressed.is_empty())
                && std::mem::take(&mut may_be_stale)
                && judge.base_has_new_failures(patch).await?
            {
                judge.notes.clear();
                continue;
            }
            let on_hidden = verification.proof == Some(Proof::HiddenTests);
            if !verification.lacks_at_most_proof()
                || judge.confirm_failures(patch, &judgement.tolerated, on_hidden).await?
            {
                return judge.close(judged);
            }
            judge.notes.clear();
        }
        let mut judged = judge.judge(patch).await?;
        let message = "Other tests fail in each run without the change, so a pass proves nothing";
        judged.verification.block(Finding::new(FindingKind::Flaky, message));
        judge.close(judged)
    }

    /// Runs the tests on `patch` for the agent. It gives no verdict, and runs no hidden test.
    pub async fn run_tests(
        &self,
        base: &Base,
        baseline: &Baseline,
        patch: &ChangeSet,
        filter: &[String],
    ) -> Result<Feedback> {
        let mut judge = Judge::open(self, base, baseline, &[], &|_| {})?;
        let mut run = judge.run(&Plan { filter, ..Plan::new(patch, Stage::Delivered) }).await?;
        if !filter.is_empty() && !run.evidence.invocations.is_empty() {
            narrow(&mut run.evidence, filter);
            narrow(&mut judge.record.run.evidence, filter);
            let tests = &run.evidence;
            judge
                .record
                .must_pass
                .retain(|entry| tests.tests().any(|test| test.is_named_by(entry)));
        }
        let mut judgement = judge.apply_rule(&run, Reading::Delivered);
        // The command may fail for a test outside the filter, or for running so few.
        if !filter.is_empty() && run.evidence.tests().next().is_some() {
            judgement.findings.retain(|finding| finding.kind != FindingKind::CommandFailed);
        }
        Ok(run.verification(&judgement).feedback())
    }
}

fn narrow(evidence: &mut Evidence, filter: &[String]) {
    for invocation in &mut evidence.invocations {
        invocation.tests.retain(|test| filter.iter().any(|entry| test.is_named_by(entry)));
    }
}

impl TestRun {
    fn verification(&self, judgement: &Judgement) -> Verification {
        let old = some_of(&judgement.tolerated);
        let old =
            (!old.is_empty()).then(|| format!("These fail, and are not part of the task: {old}"));
        Verification {
            verdict: if judgement.holds() { Verdict::Pass } else { Verdict::Fail },
            exit_code: self.evidence.exit_code(),
            stdout: self.stdout.clone(),
            stderr: self.stderr.clone(),
            tests: self.evidence.counts(),
            runners: self.evidence.runners(),
            findings: judgement.findings.clone(),
            notes: old.map(|old| Finding::new(FindingKind::OldFailures, old)).into_iter().collect(),
            failures: Shortlist::new(judgement.failures.clone(), Failure::LISTED),
            ..Verification::default()
        }
    }
}

/// A verdict that holds if the base still has the baseline's failures.
struct Judged {
    changes: Vec<TestChange>,
    judgement: Judgement,
    verification: Verification,
}

impl Judge<'_> {
    async fn judge(&mut self, patch: &ChangeSet) -> Result<Judged> {
        let (verifier, base) = (self.verifier, self.base);
        let delivered = self.guarded_run(patch, Stage::Delivered).await?;
        let sides = Sides::new(verifier, base, &[&self.record.run, &delivered]);
        let strict = sides.graft(patch, Direction::OriginalTests, None)?;
        let originals = match self.may_change.is_empty() {
            true => strict.clone(),
            false => sides.graft(patch, Direction::OriginalTests, Some(&self.may_change.files))?,
        };
        let reading = if originals == *patch { Reading::Both } else { Reading::Delivered };
        let (delivered, mut judgement) = self.settle(patch, delivered, reading).await?;

        let mut on_originals = delivered.evidence.clone();
        if judgement.holds() && reading == Reading::Delivered {
            on_originals = self.judge_originals(&originals, &delivered, &mut judgement).await?;
        }
        let mut verification = delivered.verification(&judgement);
        if judgement.holds() {
            // Where the task may change files of tests, the originals' run has the new ones too.
            let old_tests = (strict == originals).then_some(&on_originals);
            let passed = Passed {
                patch,
                originals: &originals,
                old_tests,
                delivered: &delivered.evidence,
                judgement: &judgement,
            };
            self.prove(&passed, &sides, &mut verification).await?;
        }
        verifier.inspect_patch(base, patch)?.into_iter().for_each(|it| verification.block(it));
        self.run_checks(patch, &mut verification).await?;
        self.run_hidden_tests(&originals, &on_originals, &mut verification).await?;
        Ok(Judged { changes: self.changed_test_files(patch, &strict), judgement, verification })
    }

    /// Runs the original tests on the new source, and adds what they show to `judgement`.
    async fn judge_originals(
        &mut self,
        originals: &ChangeSet,
        delivered: &TestRun,
        judgement: &mut Judgement,
    ) -> Result<Evidence> {
        let run = self.guarded_run(originals, Stage::OriginalTests).await?;
        let (run, found) = self.settle(originals, run, Reading::Originals).await?;
        if !found.holds() {
            let why: Vec<&str> = found.findings.iter().map(|it| it.message.as_str()).collect();
            let output =
                if found.failures.is_empty() { clip(&run.output(), 600) } else { String::new() };
            let message = format!(
                "The tests pass only as the change has altered them or their settings. With the \
                 originals: {}\nMake the source pass the original tests. If one of them is wrong, \
                 say so: only `verify.may_change` lets it change. If a file is taken for a test \
                 and is none, it belongs in `verify.source_files`.\n{output}",
                why.join(". ")
            );
            judgement.find(FindingKind::OriginalTests, message.trim_end());
            judgement.failures = found.failures;
            judgement.fixed = found.fixed;
            judgement.loaded.clear();
            return Ok(run.evidence);
        }
        // The baseline may have stopped short of tests that the change then drops or breaks.
        let kept = self.with_rule(|rule| {
            let rule = Rule { before: &run.evidence, must_pass: &[], refactor: true, ..rule };
            rule.judge(&delivered.evidence, Reading::Delivered)
        });
        judgement.findings = kept.findings;
        judgement.failures = kept.failures;
        judgement.added = kept.added;
        judgement.loaded = found.loaded;
        Ok(run.evidence)
    }

    /// Adds what a reviewer needs, and stores the reports.
    fn close(mut self, judged: Judged) -> Result<Verification> {
        let Judged { mut changes, judgement, mut verification } = judged;
        changes.extend(judgement.changes);
        let fixed = [judgement.fixed, judgement.loaded].concat();
        let mut added = judgement.added;
        let repaired: BTreeSet<&String> = fixed.iter().collect();
        added.retain(|id| !repaired.contains(id));
        let lists = serde_json::json!({ "fixed": fixed, "added": added, "test_changes": changes });
        self.reports.insert("tests.json".into(), format!("{lists:#}\n"));

        if verification.runners.is_empty() && self.record.run.evidence.invocations.is_empty() {
            let message =
                "No test runner reported, so the exit status is all the evidence there is";
            self.notes.push(Finding::new(FindingKind::WeakEvidence, message));
        }
        let skipped = some_of(&judgement.skipped_once_loaded);
        if !skipped.is_empty() {
            let message = format!(
                "These could not load before and are skipped now, so see that the change is not \
                 why: {skipped}"
            );
            self.notes.push(Finding::new(FindingKind::TestsSkipped, message));
        }
        let flaky = some_of(&self.record.variation.flaky);
        if !flaky.is_empty() {
            self.notes.push(Finding::new(
                FindingKind::Flaky,
                format!("Flaky without the change too: {flaky}"),
            ));
        }
        let recovered = some_of(&self.recovered);
        if !recovered.is_empty() {
            let message =
                format!("Failed in the baseline, and passes on the base now: {recovered}");
            self.notes.push(Finding::new(FindingKind::OldFailures, message));
        }
        // One test may be flaky in two runs.
        self.notes.dedup();
        verification.notes.append(&mut self.notes);
        Ok(Verification {
            fixed: listed(&fixed),
            recovered: listed(&self.recovered),
            added: listed(&added),
            test_changes: Shortlist::new(changes, LISTED),
            runs: self.runs,
            reruns: self.reruns,
            reports: Some(self.verifier.blobs().put_json(&self.reports)?),
            ..verification
        })
    }

    fn changed_test_files(&self, patch: &ChangeSet, originals: &ChangeSet) -> Vec<TestChange> {
        let on_test_side = patch.changes().filter(|(path, entry)| match originals.get(path) {
            // The stand-in for a moved module is not a test.
            Some(original) => original != *entry && **entry != Change::Deleted,
            None => true,
        });
        let change = |(path, entry): (&Path, &Change)| TestChange {
            name: path.to_string_lossy().into(),
            how: match (self.base.get(path), entry) {
                (_, Change::Deleted) => Altered::Removed,
                (None, _) => Altered::Added,
                (Some(_), _) => Altered::Edited,
            },
            allowed: self.may_change.files.matching(path).is_some(),
        };
        on_test_side.map(change).collect()
    }
}

fn listed(ids: &[String]) -> Shortlist<String> {
    let short = ids.iter().take(LISTED).map(|id| one_line(id, 300));
    Shortlist { total: ids.len(), first: short.collect() }
}
