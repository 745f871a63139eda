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
use super::edits::Edits;
use super::proof::Passed;
use super::runs::Judge;
use super::strength::limit_with_marks;
use crate::error::Result;
use crate::run::{Guess, Plan, TestRun, fails_alike};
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

fn is_among(id: &str, filter: &[String]) -> bool {
    filter.iter().any(|entry| entry == id || entry == without_case(id))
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
        let new_tests = trees.sides.graft(trees.patch, Direction::NewTests, None)?;
        if filter.is_empty()
            || new_tests.is_empty()
            || new_tests == *trees.patch
            || !self.pass_alone(passed, &new_tests, &filter).await?
        {
            return Ok(None);
        }
        let Some(old) = self.run_on_old_source(trees.patch, &new_tests, &filter).await? else {
            return Ok(None);
        };
        if old.tests().count() >= delivered.tests().count() {
            // This runner cannot leave tests out.
            self.old_source = Some(old);
            return Ok(None);
        }
        let mut proving = self.proving(passed, &edits, &old);
        self.few_on_old_source = Some(old);
        proving.retain(|id| is_among(id, &filter));
        let is_proved = !proving.is_empty()
            && self.depends_on_behaviour(passed, &mut proving, Some(&filter)).await?;
        Ok(is_proved.then_some(proving))
    }

    /// Whether the tests of `filter` pass on the change by themselves, beside their runs on the old
    /// and the blanked source. If not, a failure there may come from the load or from running alone,
    /// and those runs are dropped. The change has its marks, which spares a run for them.
    async fn pass_alone(
        &mut self,
        passed: &Passed<'_>,
        new_tests: &ChangeSet,
        filter: &[String],
    ) -> Result<bool> {
        let (verifier, base, marked) = (self.verifier, self.base, passed.trees.marked()?);
        let guess = |tree: &_, stage| Guess::of(Plan { filter, ..Plan::new(tree, stage) });
        let mut guesses = vec![guess(new_tests, Stage::OldSource)];
        guesses.extend(self.experiments(passed)?.iter().map(|it| guess(&it.0, Stage::Blanked)));
        // With a new set-up, the old source would run on another base.
        guesses.retain(|_| verifier.setup_for(base, &marked).is_none());
        let guesses = verifier.fitting(base, guesses);

        fn passing(run: &Evidence) -> impl Iterator<Item = &String> {
            run.tests().filter(|it| it.outcome == Outcome::Passed).map(|it| &it.id)
        }
        let wanted =
            BTreeSet::from_iter(passing(passed.delivered).filter(|id| is_among(id, filter)));
        let all_pass = |run: &TestRun| wanted.is_subset(&passing(&run.evidence).collect());
        let plan = Plan { filter, ..Plan::new(&marked, Stage::NewTestsAlone) };
        let main = verifier.run(base, &plan, self.listener).boxed();
        let runs = verifier.beside(base, main, guesses, &all_pass);
        let Ok(finished) = timeout(limit_with_marks(passed.took), runs).await else {
            return Ok(false);
        };
        let (run, ahead) = finished?;
        let (have_passed, run) = (all_pass(&run), self.keep(&plan.stage, run));
        if have_passed {
            self.ahead.add(ahead);
        }
        self.few_on_marked = Some((marked, run.into()));
        Ok(have_passed)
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
