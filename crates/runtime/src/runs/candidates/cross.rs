//! Trying each candidate's source on the tests that the others brought.

use std::collections::{BTreeMap, BTreeSet};

use donegate_core::run::{Disagreement, State};
use donegate_core::text::one_line;
use donegate_core::verdict::{Baseline, Evidence, Failure, Outcome, TestCounts, some_of};
use donegate_verify::Split;
use donegate_workspace::{Base, ChangeSet};

use super::ranking::Entry;
use crate::driver::Options;
use crate::error::Result;
use crate::execution::{ExecutionError, RunFiles};
use crate::runs::Runs;

/// As a verdict shortens the ids that it lists.
const ID_WIDTH: usize = 300;

/// A candidate's change, taken apart.
struct Parts {
    run: String,
    source: ChangeSet,
    tests: Option<Tests>,
}

struct Tests {
    files: ChangeSet,
    /// How they went on their own candidate.
    evidence: Evidence,
    new: BTreeSet<String>,
}

struct Trial<'a> {
    files: &'a RunFiles,
    base: Base,
    baseline: &'a Baseline,
}

impl Runs {
    /// Sets `others_tests` in each entry, or in none. The first entry's run pins what is copied.
    pub(super) async fn cross(
        &self,
        entries: &mut [Entry],
        options: &Options,
    ) -> Result<Vec<Disagreement>> {
        let Some(first) = entries.first().map(|it| it.state.clone()) else { return Ok(Vec::new()) };
        let files = self.files_to_judge(&first, &first.settings, options)?;
        let base = files.base(first.files.base.ok_or(ExecutionError::Missing("base"))?).await?;
        let baseline =
            first.harness.baseline.as_deref().ok_or(ExecutionError::Missing("baseline"))?;
        let (trial, mut all) = (Trial { files: &files, base, baseline }, Vec::new());
        for entry in entries.iter() {
            all.push(trial.parts(&entry.state, self.files(&entry.state)?.1).await?);
        }
        let (mut disagreements, mut scores) = (Vec::new(), Vec::new());
        for own in &all {
            let mut score = TestCounts::default();
            for other in all.iter().filter(|other| other.run != own.run) {
                for (test, failure) in trial.outcomes(own, other).await? {
                    let Some(message) = failure else {
                        score.passed += 1;
                        continue;
                    };
                    score.failed += 1;
                    let (passes_on, fails_on) = (other.run.clone(), own.run.clone());
                    disagreements.push(Disagreement { test, passes_on, fails_on, message });
                }
            }
            scores.push(Some(score).filter(|it| it.passed + it.failed > 0));
        }
        for (entry, score) in entries.iter_mut().zip(scores) {
            entry.candidate.others_tests = score;
        }
        Ok(disagreements)
    }
}

impl Trial<'_> {
    async fn split(&self, changes: &ChangeSet) -> Result<Split> {
        let RunFiles { verifier, progress, .. } = self.files;
        Ok(verifier.split(&self.base, self.baseline, changes, progress).await?)
    }

    async fn parts(&self, state: &State, changes: ChangeSet) -> Result<Parts> {
        let run = state.id.clone();
        if !self.files.verifier.may_change_tests(&self.base, &changes)? {
            return Ok(Parts { run, source: changes, tests: None });
        }
        let Split { tests: files, source, evidence } = self.split(&changes).await?;
        let verdict = state.verification().into_iter();
        let new = verdict.flat_map(|it| it.added.first.iter().chain(&it.proving.first));
        let tests = Tests { files, evidence, new: new.cloned().collect() };
        Ok(Parts { run, source, tests: Some(tests).filter(|it| !it.files.is_empty()) })
    }

    /// Each of `other`'s tests that says something of `own`'s source, with why it fails if it does.
    async fn outcomes(&self, own: &Parts, other: &Parts) -> Result<Vec<(String, Option<String>)>> {
        let Some(tests) = &other.tests else { return Ok(Vec::new()) };
        if let Some(same) = own.tests.as_ref().filter(|it| it.files == tests.files) {
            return Ok(tests.outcomes_in(&same.evidence));
        }
        // Tests that share a file with source, as in Rust, have to be merged with it.
        match self.base.combine(&own.source, &tests.files)? {
            Some(tree) => Ok(tests.outcomes_in(&self.split(&tree).await?.evidence)),
            None => {
                let (tests, source) = (&other.run, &own.run);
                tracing::warn!("the tests of run {tests} conflict with the source of run {source}");
                Ok(Vec::new())
            }
        }
    }
}

impl Tests {
    fn outcomes_in(&self, run: &Evidence) -> Vec<(String, Option<String>)> {
        if self.evidence.invocations.is_empty() {
            let failure = (!run.succeeded()).then(|| "The test command fails.".to_owned());
            let outcome = (some_of(self.files.changed_files()), failure);
            return Vec::from_iter(self.evidence.succeeded().then_some(outcome));
        }
        let found = BTreeMap::from_iter(run.tests().map(|test| (&test.id, test)));
        let mut outcomes = Vec::new();
        for test in self.evidence.tests().filter(|test| test.outcome == Outcome::Passed) {
            let id = one_line(&test.id, ID_WIDTH);
            let failure = match found.get(&test.id).copied() {
                // An old test that fails now was made stricter.
                Some(now) if now.outcome == Outcome::Failed => Some(Failure::from(now).message),
                _ if !self.new.contains(&id) => continue,
                Some(now) if now.outcome == Outcome::Passed => None,
                _ => Some(match run.errors().find(|error| error.covers(test)) {
                    Some(error) => Failure::from(error).message,
                    None => "It does not run.".to_owned(),
                }),
            };
            outcomes.push((id, failure));
        }
        outcomes
    }
}
