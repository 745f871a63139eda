//! One verification, from the patch to the verdict.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::text::{clip, one_line};
use donegate_core::verdict::{
    Altered, Baseline, Evidence, Failure, Feedback, Finding, FindingKind, Judgement, Proof,
    Reading, Rule, Shortlist, Stage, TestChange, Verdict, Verification, some_of,
};
use donegate_workspace::{Base, Change, ChangeSet};

use super::case::Case;
use super::error::Result;
use super::proof::Passed;
use super::runners::Direction;
use super::sides::Sides;
use super::trial::{Plan, Trial};
use super::{Listener, Verifier};

/// How many names of each kind an event holds. The reports hold them all.
const LISTED: usize = 100;
/// How often one verification may find the base changed, and judge again.
const MOST_BASELINES: usize = 3;

impl Verifier {
    /// The verdict on `tree`. `approved_tests` adds to `verify.may_change`.
    pub async fn verify(
        &self,
        base: &Base,
        baseline: &Baseline,
        tree: &ChangeSet,
        approved_tests: &[String],
        listener: Listener<'_>,
    ) -> Result<Verification> {
        let mut case = Case::open(self, base, baseline, approved_tests, listener)?;
        for _ in 0..MOST_BASELINES {
            let judged = case.judge(tree).await?;
            let Judged { judgement, verification, .. } = &judged;
            let on_hidden = verification.proof == Some(Proof::HiddenTests);
            if !verification.lacks_at_most_proof()
                || case.confirm_failures(tree, &judgement.tolerated, on_hidden).await?
            {
                return case.close(judged);
            }
            case.notes.clear();
        }
        let mut judged = case.judge(tree).await?;
        let message = "Other tests fail in each run without the change, so a pass proves nothing";
        judged.verification.block(Finding::new(FindingKind::Flaky, message));
        case.close(judged)
    }

    /// The tests as they stand in `tree`, for the agent. It is no verdict, and runs no hidden test.
    pub async fn run_tests(
        &self,
        base: &Base,
        baseline: &Baseline,
        tree: &ChangeSet,
        filter: &[String],
    ) -> Result<Feedback> {
        let mut case = Case::open(self, base, baseline, &[], &|_| {})?;
        let mut trial = case.run(&Plan { filter, ..Plan::new(tree, Stage::Delivered) }).await?;
        if !filter.is_empty() && !trial.evidence.invocations.is_empty() {
            narrow(&mut trial.evidence, filter);
            narrow(&mut case.record.trial.evidence, filter);
            let tests = &trial.evidence;
            case.record.must_pass.retain(|entry| tests.tests().any(|test| test.is_named_by(entry)));
        }
        let mut judgement = case.apply_rule(&trial, Reading::Delivered);
        // The command may fail for a test outside the filter, or for running so few.
        if !filter.is_empty() && trial.evidence.tests().next().is_some() {
            judgement.findings.retain(|finding| finding.kind != FindingKind::CommandFailed);
        }
        Ok(trial.verification(&judgement).feedback())
    }
}

fn narrow(evidence: &mut Evidence, filter: &[String]) {
    for invocation in &mut evidence.invocations {
        invocation.tests.retain(|test| filter.iter().any(|entry| test.is_named_by(entry)));
    }
}

impl Trial {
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

/// What holds of a tree, if the baseline's failures are still there.
struct Judged {
    changes: Vec<TestChange>,
    judgement: Judgement,
    verification: Verification,
}

impl Case<'_> {
    async fn judge(&mut self, tree: &ChangeSet) -> Result<Judged> {
        let (verifier, base) = (self.verifier, self.base);
        let delivered = self.guarded_trial(tree, Stage::Delivered).await?;
        let sides = Sides::new(verifier, base, &[&self.record.trial, &delivered]);
        let strict = sides.graft(tree, Direction::OriginalTests, None)?;
        let originals = match self.may_change.is_empty() {
            true => strict.clone(),
            false => sides.graft(tree, Direction::OriginalTests, Some(&self.may_change.files))?,
        };
        let reading = if originals == *tree { Reading::Both } else { Reading::Delivered };
        let (delivered, mut judgement) = self.settle(tree, delivered, reading).await?;

        let mut on_originals = delivered.evidence.clone();
        if judgement.holds() && reading == Reading::Delivered {
            on_originals = self.judge_originals(&originals, &delivered, &mut judgement).await?;
        }
        let mut verification = delivered.verification(&judgement);
        if judgement.holds() {
            // Where the task may change files of tests, the originals' run has the new ones too.
            let old_tests = (strict == originals).then_some(&on_originals);
            let passed = Passed {
                tree,
                originals: &originals,
                old_tests,
                delivered: &delivered.evidence,
                judgement: &judgement,
            };
            self.prove(&passed, &sides, &mut verification).await?;
        }
        verifier.inspect_patch(base, tree)?.into_iter().for_each(|it| verification.block(it));
        self.run_checks(tree, &mut verification).await?;
        self.run_hidden_tests(&originals, &on_originals, &mut verification).await?;
        Ok(Judged { changes: self.changed_test_files(tree, &strict), judgement, verification })
    }

    /// Runs the original tests on the new source, and adds what they show to `judgement`.
    async fn judge_originals(
        &mut self,
        originals: &ChangeSet,
        delivered: &Trial,
        judgement: &mut Judgement,
    ) -> Result<Evidence> {
        let trial = self.guarded_trial(originals, Stage::OriginalTests).await?;
        let (trial, found) = self.settle(originals, trial, Reading::Originals).await?;
        if !found.holds() {
            let why: Vec<&str> = found.findings.iter().map(|it| it.message.as_str()).collect();
            let output =
                if found.failures.is_empty() { clip(&trial.output(), 600) } else { String::new() };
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
            return Ok(trial.evidence);
        }
        // The baseline may have stopped short of tests that the change then drops or breaks.
        let kept = self.with_rule(|rule| {
            let rule = Rule { before: &trial.evidence, must_pass: &[], refactor: true, ..rule };
            rule.judge(&delivered.evidence, Reading::Delivered)
        });
        judgement.findings = kept.findings;
        judgement.failures = kept.failures;
        judgement.added = kept.added;
        judgement.loaded = found.loaded;
        Ok(trial.evidence)
    }

    /// Adds what a reviewer needs, and stores the reports.
    fn close(mut self, judged: Judged) -> Result<Verification> {
        let Judged { mut changes, judgement, mut verification } = judged;
        changes.extend(judgement.changes);
        let fixed = [judgement.fixed, judgement.loaded].concat();
        let mut added = judgement.added;
        let mended: BTreeSet<&String> = fixed.iter().collect();
        added.retain(|id| !mended.contains(id));
        let lists = serde_json::json!({ "fixed": fixed, "added": added, "test_changes": changes });
        self.reports.insert("tests.json".into(), format!("{lists:#}\n"));

        if verification.runners.is_empty() && self.record.trial.evidence.invocations.is_empty() {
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

    fn changed_test_files(&self, tree: &ChangeSet, originals: &ChangeSet) -> Vec<TestChange> {
        let on_test_side = tree.changes().filter(|(path, held)| match originals.get(path) {
            // What stands in for a moved module is no test.
            Some(original) => original != *held && **held != Change::Deleted,
            None => true,
        });
        let change = |(path, held): (&Path, &Change)| TestChange {
            name: path.to_string_lossy().into(),
            how: match (self.base.get(path), held) {
                (_, Change::Deleted) => Altered::Removed,
                (None, _) => Altered::Added,
                (Some(_), _) => Altered::Edited,
            },
            allowed: self.may_change.files.matching(path).is_some(),
        };
        on_test_side.map(change).collect()
    }
}

pub(super) fn listed(ids: &[String]) -> Shortlist<String> {
    let short = ids.iter().take(LISTED).map(|id| one_line(id, 300));
    Shortlist { total: ids.len(), first: short.collect() }
}
