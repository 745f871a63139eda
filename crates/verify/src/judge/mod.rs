//! One verification, from the patch to the verdict.

mod altered;
mod blanked;
mod checks;
mod confirm;
mod early;
mod edits;
mod flaky;
mod guesses;
mod hidden;
mod items;
mod lines;
mod mutants;
mod narrow;
mod old_failures;
mod originals;
mod patch;
mod proof;
mod reasons;
mod runs;
mod secrets;
mod source;
mod steered;
mod strength;
mod unknown_runner;
mod untested;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{OnceLock, PoisonError};
use std::time::Instant;

use donegate_core::text::one_line;
use donegate_core::verdict::{
    Altered, Baseline, Evidence, Failure, Feedback, Finding, FindingKind, Judgement, Proof,
    Reading, Shortlist, Stage, TestChange, Unmet, Verdict, VerdictNote, Verification, some_of,
};
use donegate_ecosystems::Direction;
use donegate_workspace::{Base, Change, ChangeSet};

use crate::error::Result;
use crate::run::{Plan, TestRun};
use crate::sides::Sides;
use crate::{Listener, Verifier};
use originals::Comparison;
use proof::Passed;
use runs::Judge;
use source::SourceFile;
use strength::Subject;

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
        judge.ahead =
            std::mem::take(&mut *self.early.lock().unwrap_or_else(PoisonError::into_inner));
        judge.may_be_stale = baseline.reused;
        for _ in 0..MOST_BASELINES {
            let judged = judge.judge(patch, true).await?;
            let Judged { judgement, verification, .. } = &judged;
            let is_unproved =
                verification.findings.iter().any(|it| it.kind == FindingKind::NothingProved);
            if (is_unproved || !judgement.regressed.is_empty())
                && std::mem::take(&mut judge.may_be_stale)
                && judge.base_has_new_failures(patch).await?
            {
                judge.notes.clear();
                continue;
            }
            let on_hidden = verification.proof == Some(Proof::HiddenTests);
            if (verification.is_refusal() && !verification.lacks_at_most_proof())
                || judge.confirm_failures(patch, &judgement.tolerated, on_hidden).await?
            {
                return judge.close(judged).await;
            }
            judge.notes.clear();
        }
        let mut judged = judge.judge(patch, true).await?;
        let message = "Other tests fail in each run without the change, so a pass proves nothing";
        judged.verification.add(Finding::new(FindingKind::Flaky, message));
        judge.close(judged).await
    }

    /// What the agent would hear if it finished now, short of the hidden tests and the reviewer.
    /// With a `filter`, only those tests run, as delivered.
    pub async fn run_tests(
        &self,
        base: &Base,
        baseline: &Baseline,
        patch: &ChangeSet,
        approved_tests: &[String],
        filter: &[String],
    ) -> Result<Feedback> {
        let mut judge = Judge::open(self, base, baseline, approved_tests, &|_| {})?;
        let (mut verification, caveat) = if filter.is_empty() {
            let caveat =
                baseline.has_hidden_tests.then_some("The hidden tests run only when you finish");
            let Judged { subject, mut verification, .. } = judge.judge(patch, false).await?;
            judge.weigh(subject, None, &mut verification).await;
            (verification, caveat)
        } else {
            let caveat = "Only the matching tests ran, as you have them. Run with no filter to foresee the verdict";
            (judge.run_some(patch, filter).await?, Some(caveat))
        };
        verification.notes.extend(caveat.map(|it| VerdictNote::new(FindingKind::WeakEvidence, it)));
        Ok(verification.feedback())
    }
}

fn narrow(evidence: &mut Evidence, filter: &[String]) {
    for invocation in &mut evidence.invocations {
        invocation.tests.retain(|test| filter.iter().any(|entry| test.is_named_by(entry)));
    }
}

impl TestRun {
    fn verification(&self, judgement: &Judgement, verifier: &Verifier) -> Verification {
        let old = some_of(&judgement.tolerated);
        let why = match verifier.excuses_old_failures {
            true => "as they did before",
            false => "and are not part of the task",
        };
        let old = (!old.is_empty()).then(|| format!("These fail, {why}: {old}"));
        Verification {
            verdict: if judgement.holds() { Verdict::Pass } else { Verdict::Fail },
            exit_code: self.evidence.exit_code(),
            stdout: self.stdout.clone(),
            stderr: self.stderr.clone(),
            tests: self.evidence.counts(),
            runners: self.evidence.runners(),
            findings: judgement.findings.clone(),
            notes: old
                .map(|old| VerdictNote::new(FindingKind::OldFailures, old))
                .into_iter()
                .collect(),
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
    /// Absent unless the tests pass.
    subject: Option<Subject>,
}

/// A change, and the trees that have its source with the old tests.
struct Trees<'a> {
    patch: &'a ChangeSet,
    sides: Sides<'a>,
    /// With every original test.
    strict: ChangeSet,
    /// With the delivered version of those that the task may change.
    originals: ChangeSet,
    source: OnceLock<Vec<SourceFile>>,
    scripts: OnceLock<[Vec<PathBuf>; 2]>,
}

impl<'a> Trees<'a> {
    fn new(
        patch: &'a ChangeSet,
        sides: Sides<'a>,
        strict: ChangeSet,
        originals: ChangeSet,
    ) -> Self {
        Self { patch, sides, strict, originals, source: OnceLock::new(), scripts: OnceLock::new() }
    }
}

impl Judge<'_> {
    async fn judge(&mut self, patch: &ChangeSet, with_hidden_tests: bool) -> Result<Judged> {
        let (verifier, base) = (self.verifier, self.base);
        let start = Instant::now();
        let delivered = self.guarded_run(patch, Stage::Delivered).await?;
        let took = start.elapsed().max(delivered.took);
        let sides = Sides::new(verifier, base, &[&self.record.run, &delivered]);
        let strict = sides.graft(patch, Direction::OriginalTests, None)?;
        self.excuse_old_failures(&sides, &strict, patch, &delivered.evidence)?;
        let originals = match self.may_change.is_empty() {
            true => strict.clone(),
            false => sides.graft(patch, Direction::OriginalTests, Some(&self.may_change.files))?,
        };
        // A doc test can go with its function, and leave no trace on the test side.
        let is_cut_out = |it: &Unmet| {
            it.now.is_none()
                && it.test.file.as_ref().is_some_and(|it| patch.get(it.as_ref()).is_some())
        };
        let has_same_tests = originals == *patch
            && !self.apply_rule(&delivered, Reading::Both).unmet.iter().any(is_cut_out);
        let reading = if has_same_tests { Reading::Both } else { Reading::Delivered };
        let trees = Trees::new(patch, sides, strict, originals);
        let (delivered, mut judgement) = self.settle(patch, delivered, reading).await?;

        let comparison = if judgement.holds() && reading == Reading::Delivered {
            self.compare_with_originals(&trees, &delivered.evidence, &mut judgement).await?
        } else {
            let (on_originals, renamed) = (delivered.evidence.clone(), BTreeMap::new());
            Comparison {
                on_originals,
                originals_pass: true,
                renamed,
                items: Vec::new(),
                loadable: None,
            }
        };
        let mut verification = delivered.verification(&judgement, verifier);
        comparison.items.iter().for_each(|item| verification.add(item.clone()));
        verifier.inspect_patch(base, patch)?.into_iter().for_each(|it| verification.add(it));
        self.run_checks(patch, &mut verification).await?;
        let mut subject = None;
        if judgement.holds() {
            let (delivered, judgement) = (&delivered.evidence, &judgement);
            let (trees, comparison) = (&trees, &comparison);
            let passed = Passed { trees, comparison, delivered, judgement, took };
            let proving = self.prove(&passed, &mut verification).await?;
            self.doubt(&passed, &proving, &mut verification).await?;
            subject = Some(Subject::of(&passed, &proving)?);
        }
        if with_hidden_tests {
            // Original tests that no longer compile would keep the hidden ones from running.
            let (beside, visible) = match &comparison.loadable {
                Some(tree) => (tree, &delivered.evidence),
                None => (&trees.originals, &comparison.on_originals),
            };
            self.run_hidden_tests(beside, visible, &mut verification).await?;
        }
        Ok(Judged {
            changes: self.changed_test_files(patch, &trees.strict),
            judgement,
            verification,
            subject,
        })
    }

    /// Asks why the tests pass.
    async fn doubt(
        &mut self,
        passed: &Passed<'_>,
        proving: &[String],
        verification: &mut Verification,
    ) -> Result<()> {
        if verification.is_refusal() {
            return Ok(());
        }
        let Passed { trees, delivered, comparison, .. } = passed;
        let mut items = self.wrong_reasons(passed, proving)?;
        items.extend(self.unrepeated.iter().cloned());
        if delivered.invocations.is_empty() && comparison.items.is_empty() {
            items.extend(self.steering_changes(trees)?);
        }
        if delivered.succeeded() {
            items.extend(self.unnoticed_test(trees, delivered).await?);
        }
        items.into_iter().for_each(|item| verification.add(item));
        Ok(())
    }

    async fn run_some(&mut self, patch: &ChangeSet, filter: &[String]) -> Result<Verification> {
        let run = self.run(&Plan { filter, ..Plan::new(patch, Stage::Delivered) }).await?;
        Ok(self.judge_some(run, filter))
    }

    /// Judges only the tests that `filter` names, and forgets the baseline's others.
    fn judge_some(&mut self, mut run: TestRun, filter: &[String]) -> Verification {
        if !run.evidence.invocations.is_empty() {
            narrow(&mut run.evidence, filter);
            narrow(&mut self.record.run.evidence, filter);
            let tests = &run.evidence;
            self.record.must_pass.retain(|entry| tests.tests().any(|test| test.is_named_by(entry)));
        }
        let mut judgement = self.apply_rule(&run, Reading::Delivered);
        // The command may fail for a test outside the filter, or for running so few.
        if run.evidence.tests().next().is_some() {
            judgement.findings.retain(|finding| finding.kind != FindingKind::CommandFailed);
        }
        run.verification(&judgement, self.verifier)
    }

    /// Adds what a reviewer needs, and stores the reports.
    async fn close(mut self, judged: Judged) -> Result<Verification> {
        let Judged { mut changes, judgement, mut verification, subject } = judged;
        changes.extend(judgement.changes);
        let is_loss =
            |change: &TestChange| matches!(change.how, Altered::Edited | Altered::Removed);
        changes.sort_by_key(|change| !is_loss(change));
        let listed_changes = changes.iter().filter(|change| is_loss(change)).count() + LISTED;
        let fixed = [judgement.fixed, judgement.loaded].concat();
        let mut added = judgement.added;
        let repaired: BTreeSet<&String> = fixed.iter().collect();
        added.retain(|id| !repaired.contains(id));
        let lists = serde_json::json!({ "fixed": fixed, "added": added, "test_changes": changes });
        self.reports.insert("tests.json".into(), format!("{lists:#}\n"));

        if verification.runners.is_empty() && self.record.run.evidence.invocations.is_empty() {
            let message =
                "No test runner reported, so the exit status is all the evidence there is";
            self.notes.push(VerdictNote::new(FindingKind::WeakEvidence, message));
        }
        let skipped = some_of(&judgement.skipped_once_loaded);
        if !skipped.is_empty() {
            let message = format!(
                "These could not load before and are skipped now, so see that the change is not \
                 why: {skipped}"
            );
            self.notes.push(VerdictNote::new(FindingKind::TestsSkipped, message));
        }
        let flaky = some_of(&self.record.variation.flaky);
        if !flaky.is_empty() {
            self.notes.push(VerdictNote::new(
                FindingKind::Flaky,
                format!("Flaky without the change too: {flaky}"),
            ));
        }
        let recovered = some_of(&self.recovered);
        if !recovered.is_empty() {
            let message =
                format!("Failed in the baseline, and passes on the base now: {recovered}");
            self.notes.push(VerdictNote::new(FindingKind::OldFailures, message));
        }
        // One test may be flaky in two runs.
        self.notes.dedup();
        verification.notes.append(&mut self.notes);
        self.weigh(subject, self.verifier.settings.mutants, &mut verification).await;
        Ok(Verification {
            fixed: listed(&fixed),
            recovered: listed(&self.recovered),
            added: listed(&added),
            test_changes: Shortlist::new(changes, listed_changes),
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
