//! Runs of a few tests, where they can answer for the whole suite.

use std::collections::{BTreeMap, BTreeSet};

use donegate_core::verdict::{
    Baseline, Evidence, FindingKind, Judgement, Outcome, Stage, TestResult, VerdictNote,
    Verification,
};
use donegate_ecosystems::Direction;
use donegate_workspace::{Base, ChangeSet};
use futures::FutureExt;
use tokio::time::timeout;

use super::Judged;
use super::altered::without_case;
use super::blanked::has;
use super::edits::Edits;
use super::proof::Passed;
use super::runs::Judge;
use super::strength::limit_with_marks;
use crate::error::Result;
use crate::run::{Guess, Plan, fails_alike};
use crate::{Listener, Verifier};

/// Tests run by themselves only if the suite has this many times more.
const LARGER_SUITE: usize = 5;

/// A filter for these tests. It is empty if the whole `suite` may as well run.
pub(super) fn narrowing(ids: &[String], suite: &Evidence) -> Vec<String> {
    let mut entries = BTreeSet::from_iter(ids.iter().map(String::as_str));
    if entries.len() > suite.tests().count() / LARGER_SUITE {
        return Vec::new();
    }
    if entries.len() > Plan::MOST_FILTERED {
        entries = entries.into_iter().map(without_case).collect();
    }
    if entries.len() > Plan::MOST_FILTERED {
        return Vec::new();
    }
    entries.into_iter().map(String::from).collect()
}

impl Verifier {
    /// A refusal, if the targets are quick to run alone and one fails as it did in the baseline.
    /// It might pass after other tests, so this is only for an agent that can try again.
    pub async fn try_targets(
        &self,
        base: &Base,
        baseline: &Baseline,
        patch: &ChangeSet,
        approved_tests: &[String],
        listener: Listener<'_>,
    ) -> Result<Option<Verification>> {
        let mut judge = Judge::open(self, base, baseline, approved_tests, listener)?;
        let mut targets = judge.with_rule(|rule| Vec::from_iter(rule.targets().cloned()));
        targets.retain(|it| !judge.record.variation.flaky.contains(&it.id));
        let ids = Vec::from_iter(targets.iter().map(|it| it.id.clone()));
        let filter = narrowing(&ids, &judge.record.run.evidence);
        if filter.is_empty() || !judge.record.run.failures_are_quick {
            return Ok(None);
        }
        let run = judge.run(&Plan { filter: &filter, ..Plan::new(patch, Stage::Targets) }).await?;
        if !targets.iter().any(|was| run.evidence.failed().any(|it| fails_alike(was, it))) {
            return Ok(None);
        }
        let mut verification = judge.judge_some(run, &filter);
        if !verification.is_refusal() {
            return Ok(None);
        }
        self.inspect_patch(base, patch)?.into_iter().for_each(|it| verification.add(it));
        let message = "Only the targets ran, since one still fails. If it needs other tests to run \
            before it, finish again with no change, and the whole suite runs";
        judge.notes.push(VerdictNote::new(FindingKind::WeakEvidence, message));
        let judgement = Judgement::default();
        let judged = Judged { changes: Vec::new(), judgement, verification, subject: None };
        judge.close(judged).await.map(Some)
    }
}

impl Judge<'_> {
    /// The tests that prove the change, from runs of the new and edited tests alone. `None` leaves
    /// the question to the whole suite.
    pub(super) async fn prove_narrowly(
        &mut self,
        passed: &Passed<'_>,
    ) -> Result<Option<Vec<String>>> {
        let (trees, delivered) = (passed.trees, passed.delivered);
        if self.old_source.is_some() {
            return Ok(None);
        }
        let edits = Edits::read(&trees.sides, &trees.strict, trees.patch, std::iter::empty())?;
        let filter = narrowing(&new_and_edited(&edits, passed), delivered);
        if filter.is_empty() {
            return Ok(None);
        }
        let new_tests = trees.sides.graft(trees.patch, Direction::NewTests, None)?;
        if new_tests.is_empty() || new_tests == *trees.patch {
            return Ok(None);
        }
        let on_old = Plan { filter: &filter, ..Plan::new(&new_tests, Stage::OldSource) };
        let experiments = self.experiments(passed)?;
        // A run that is alone must have the last word, and with new names that is the blanked one.
        let has_blanked = experiments.iter().any(|(_, must_pass)| !must_pass);
        let company = has_blanked.then(|| Guess::of(Plan::clone(&on_old)));
        let alone = self.on_marked_source(passed, &filter, company).await?;
        let early = self.take_guess(&on_old).filter(|run| !run.evidence.was_cut_short());
        let had_company = early.is_some();
        let old = match early {
            Some(run) => Some(self.keep(&on_old.stage, run).evidence),
            None => self.run_on_old_source(trees.patch, &new_tests, &filter).await?,
        };
        let Some(old) = old else { return Ok(None) };
        if !had_company && old.tests().count() >= delivered.tests().count() {
            // This runner cannot leave tests out.
            self.old_source = Some(old);
            return Ok(None);
        }
        let mut proving = self.proving(passed, &edits, &old);
        proving.retain(|id| filter.iter().any(|entry| id.starts_with(entry.as_str())));
        let doubted = old.failed().filter(|_| had_company).map(|it| it.id.clone());
        let doubted = Vec::from_iter(doubted);
        self.few_on_old_source = Some(old);
        if proving.is_empty() {
            return Ok(None);
        }
        // A test that fails whenever it runs alone has shown nothing of the old source.
        let alone = match alone {
            Some(run) => run,
            None => {
                let plan = Plan { filter: &filter, ..Plan::new(trees.patch, Stage::NewTestsAlone) };
                self.run(&plan).await?.evidence
            }
        };
        let is_proved = proving.iter().all(|id| has(&alone, id, Outcome::Passed))
            && self.depends_on_behaviour(passed, experiments, &mut proving, &doubted).await?;
        Ok(is_proved.then_some(proving))
    }

    /// The tests of `filter` by themselves on the change. It has its marks, which spares a run for
    /// those. `None` if no test could run so, as when the command first checks formatting.
    async fn on_marked_source(
        &mut self,
        passed: &Passed<'_>,
        filter: &[String],
        company: Option<Guess>,
    ) -> Result<Option<Evidence>> {
        let (verifier, base, marked) = (self.verifier, self.base, passed.trees.marked()?);
        // With a new set-up, the old source would run on another base.
        let company = company.filter(|_| verifier.setup_for(base, &marked).is_none());
        let guesses = verifier.fitting(base, Vec::from_iter(company));
        let plan = Plan { filter, ..Plan::new(&marked, Stage::NewTestsAlone) };
        let main = verifier.run(base, &plan, self.listener).boxed();
        let runs = verifier.beside(base, main, guesses, &|_| true);
        let Ok(finished) = timeout(limit_with_marks(passed.took), runs).await else {
            return Ok(None);
        };
        let (run, ahead) = finished?;
        self.ahead.add(ahead);
        let run = self.keep(&plan.stage, run);
        let evidence = run.evidence.tests().next().map(|_| run.evidence.clone());
        self.few_on_marked = Some((marked, run.into()));
        Ok(evidence)
    }

    /// Such a test is no proof. The whole suite would only give it a second chance to fail there.
    pub(super) fn has_passed_on_old_source(&self, id: &str) -> bool {
        let tests = self.few_on_old_source.iter().flat_map(|old| old.tests());
        tests.filter(|it| it.id == id).map(|it| it.outcome).max() == Some(Outcome::Passed)
    }
}

/// The ids of the delivered tests that the change may have altered. It is empty if that could be
/// any, as after a change to a helper or to data.
fn new_and_edited(edits: &Edits, passed: &Passed) -> Vec<String> {
    if edits.changed().any(|edit| !edit.defines_tests || edit.steers_tests) {
        return Vec::new();
    }
    let added = BTreeSet::from_iter(&passed.judgement.added);
    let (mut by_file, mut edited) = (BTreeMap::<_, Vec<&TestResult>>::new(), BTreeMap::new());
    for test in passed.delivered.tests().filter(|test| edits.file_of(test).is_some()) {
        by_file.entry(&test.file).or_default().push(test);
        edited.entry(without_case(&test.id)).or_insert_with(|| {
            edits.before(test).map(|it| it.lines()) != edits.after(test).map(|it| it.lines())
        });
    }
    let is_altered = |test: &TestResult| {
        added.contains(&test.id) || edited.get(without_case(&test.id)) == Some(&true)
    };
    let mut ids = Vec::new();
    for tests in by_file.into_values() {
        // Then the edit is to something that the file's tests share, such as a table of cases.
        let is_shared = !tests.iter().any(|test| is_altered(test));
        let picked = tests.iter().filter(|test| is_shared || is_altered(test));
        ids.extend(picked.map(|test| test.id.clone()));
    }
    ids
}
