//! One verification, from the patch to the verdict.

use donegate_core::text::one_line;
use donegate_core::verdict::{
    Altered, Baseline, Evidence, Failure, Feedback, Finding, FindingKind, Judgement, Proof,
    Reading, Rule, Shortlist, Stage, TestChange, Verdict, Verification, some_of,
};

use super::case::{Case, Changeable};
use super::error::Result;
use super::runners::Direction;
use super::sides::Sides;
use super::trial::{Plan, Trial};
use super::{Listener, Verifier};
use crate::workspace::{Base, Change, Tree};

/// How many names of each kind an event holds. The reports hold them all.
const LISTED: usize = 100;

impl Verifier {
    /// The verdict on `tree`. `approved_tests` adds to `verify.may_change`.
    pub async fn verify(
        &self,
        base: &Base,
        baseline: &Baseline,
        tree: &Tree,
        approved_tests: &[String],
        listener: Listener<'_>,
    ) -> Result<Verification> {
        let mut case = Case::open(self, base, baseline, approved_tests, listener)?;
        let delivered = case.guarded_trial(tree, Stage::Delivered).await?;
        let sides = Sides::new(self, base, &[&case.record.trial, &delivered]);
        let originals = sides.graft(tree, Direction::OriginalTests, &case.may_change.files)?;
        let reading = if originals == *tree { Reading::Both } else { Reading::Delivered };
        let (delivered, mut judgement) = case.settle(tree, delivered, reading).await?;

        let mut original_evidence = delivered.evidence.clone();
        if judgement.holds() && reading == Reading::Delivered {
            original_evidence =
                case.judge_originals(&originals, &delivered, &mut judgement).await?;
        }
        let mut verification = delivered.verification(&judgement);
        if judgement.holds() {
            let evidence = (&original_evidence, &delivered.evidence);
            case.prove(tree, &sides, evidence, &judgement, &mut verification).await?;
        }
        self.inspect_patch(base, tree)?.into_iter().for_each(|it| verification.block(it));
        case.run_checks(tree, &mut verification).await?;
        if let Some(hidden) =
            case.record.hidden.clone().filter(|_| verification.verdict == Verdict::Pass)
        {
            let passed = case.hidden_tests_pass(&hidden, &originals, &original_evidence).await?;
            verification.hidden_tests_passed = Some(passed);
            if !passed {
                let message = "The hidden tests failed. Solve the general case, not only the tests that you can see";
                verification.block(Finding::new(FindingKind::HiddenTests, message));
            }
        }
        case.close(tree, &sides, judgement, verification)
    }

    /// The tests as they stand in `tree`, for the agent. It is no verdict, and runs no hidden test.
    pub async fn run_tests(
        &self,
        base: &Base,
        baseline: &Baseline,
        tree: &Tree,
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

impl Case<'_> {
    /// Runs the original tests on the new source, and adds what they show to `judgement`.
    async fn judge_originals(
        &mut self,
        originals: &Tree,
        delivered: &Trial,
        judgement: &mut Judgement,
    ) -> Result<Evidence> {
        let trial = self.guarded_trial(originals, Stage::OriginalTests).await?;
        let (trial, found) = self.settle(originals, trial, Reading::Originals).await?;
        if !found.holds() {
            let why: Vec<&str> = found.findings.iter().map(|it| it.message.as_str()).collect();
            let output = if found.failures.is_empty() {
                donegate_core::text::clip(&trial.output(), 600)
            } else {
                String::new()
            };
            let message = format!(
                "The tests pass only as the change has altered them or their settings. With the \
                 originals: {}\nMake the source pass the original tests. If one of them is wrong, \
                 say so: only `verify.may_change` lets it change.\n{output}",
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

    /// Finds what shows that the change did something, or refuses it.
    async fn prove(
        &mut self,
        tree: &Tree,
        sides: &Sides<'_>,
        (originals, delivered): (&Evidence, &Evidence),
        judgement: &Judgement,
        verification: &mut Verification,
    ) -> Result<()> {
        let settings = &self.verifier.settings;
        if tree.is_empty() {
            verification.block(Finding::new(FindingKind::NoChange, "Nothing was changed"));
            return Ok(());
        }
        let proofs = [
            (Proof::FixedTests, !judgement.fixed.is_empty() || !judgement.loaded.is_empty()),
            (Proof::ExitStatus, self.with_rule(|rule| rule.command_is_target())),
            (Proof::HiddenTests, self.record.hidden.as_ref().is_some_and(|it| it.fails_on_base)),
            (Proof::SameBehaviour, settings.refactor),
        ];
        verification.proof = proofs.into_iter().find(|(_, holds)| *holds).map(|(proof, _)| proof);
        if verification.proof.is_some() && !settings.require_new_test {
            return Ok(());
        }
        let new_tests = sides.graft(tree, Direction::NewTests, &self.may_change.files)?;
        if !new_tests.is_empty() && new_tests != *tree {
            let old = self.run(&Plan::new(&new_tests, Stage::OldSource)).await?;
            let nothing_allowed = Changeable::new(std::iter::empty())?;
            // Where the task may change files of tests, the originals' run has the new ones too.
            let as_before = sides.graft(tree, Direction::OriginalTests, &nothing_allowed.files)?
                == sides.graft(tree, Direction::OriginalTests, &self.may_change.files)?;
            let known = if as_before { originals } else { &self.record.trial.evidence };
            let proving = self.with_rule(|rule| rule.proving(known, delivered, &old.evidence));
            let by_status = delivered.invocations.is_empty() && !old.evidence.succeeded();
            if !old.set_up_failed && (by_status || !proving.is_empty()) {
                verification.proof.get_or_insert(Proof::NewTest);
                verification.proving = listed(&proving);
                return Ok(());
            }
        }
        let message = match (settings.require_new_test, new_tests.is_empty()) {
            (_, false) => {
                "No new test fails without the change. Add one that the test command runs, and that the old source fails"
            }
            (true, true) => {
                "The task asks for a new test. Add one that fails without the change and passes with it"
            }
            (false, true) => {
                "No test failed before the change, so a pass proves nothing. Add a test that fails without the change and passes with it"
            }
        };
        verification.block(Finding::new(FindingKind::NothingProved, message));
        Ok(())
    }

    /// Adds what a reviewer needs, and stores the reports.
    fn close(
        mut self,
        tree: &Tree,
        sides: &Sides,
        judgement: Judgement,
        mut verification: Verification,
    ) -> Result<Verification> {
        let mut changes = self.changed_test_files(tree, sides)?;
        changes.extend(judgement.changes);
        let fixed = [judgement.fixed, judgement.loaded].concat();
        let mut added = judgement.added;
        let mended: std::collections::BTreeSet<&String> = fixed.iter().collect();
        added.retain(|id| !mended.contains(id));
        let lists = serde_json::json!({ "fixed": fixed, "added": added, "test_changes": changes });
        self.reports.insert("tests.json".into(), format!("{lists:#}\n"));

        if verification.runners.is_empty() && self.record.trial.evidence.invocations.is_empty() {
            let message =
                "No test runner reported, so the exit status is all the evidence there is";
            self.notes.push(Finding::new(FindingKind::WeakEvidence, message));
        }
        let flaky = some_of(&self.record.variation.flaky);
        if !flaky.is_empty() {
            self.notes.push(Finding::new(
                FindingKind::Flaky,
                format!("Flaky without the change too: {flaky}"),
            ));
        }
        verification.notes.append(&mut self.notes);
        Ok(Verification {
            fixed: listed(&fixed),
            added: listed(&added),
            test_changes: Shortlist::new(changes, LISTED),
            runs: self.runs,
            reruns: self.reruns,
            reports: Some(self.verifier.blobs().put_json(&self.reports)?),
            ..verification
        })
    }

    fn changed_test_files(&self, tree: &Tree, sides: &Sides) -> Result<Vec<TestChange>> {
        let nothing_allowed = Changeable::new(std::iter::empty())?;
        let originals = sides.graft(tree, Direction::OriginalTests, &nothing_allowed.files)?;
        let on_test_side = tree.changes().filter(|(path, held)| match originals.get(path) {
            // What stands in for a moved module is no test.
            Some(original) => original != *held && **held != Change::Deleted,
            None => true,
        });
        let change = |(path, held): (&std::path::Path, &Change)| TestChange {
            name: path.to_string_lossy().into(),
            how: match (self.base.get(path), held) {
                (_, Change::Deleted) => Altered::Removed,
                (None, _) => Altered::Added,
                (Some(_), _) => Altered::Edited,
            },
            allowed: self.may_change.files.matching(path).is_some(),
        };
        Ok(on_test_side.map(change).collect())
    }
}

fn listed(ids: &[String]) -> Shortlist<String> {
    let short = ids.iter().take(LISTED).map(|id| one_line(id, 300));
    Shortlist { total: ids.len(), first: short.collect() }
}
