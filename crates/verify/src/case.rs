//! The runs of one verification. Whatever looks wrong in one is first tried on the base, so that
//! a project's own oddities are not held against the change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_core::policy::Globs;
use donegate_core::verdict::{
    Baseline, Finding, FindingKind, Judgement, Reading, Rule, Stage, TestResult, some_of,
};
use donegate_workspace::{Base, ChangeSet};

use super::baseline::Record;
use super::controls::{Planted, State};
use super::error::Result;
use super::runners::Suite;
use super::sides::Sides;
use super::trial::{Plan, Trial};
use super::view::View;
use super::{Listener, Verifier};

pub(super) struct Case<'a> {
    pub(super) verifier: &'a Verifier,
    pub(super) base: &'a Base,
    /// What `base_beside` gave.
    pub(super) base_now: Option<Base>,
    pub(super) record: Record,
    /// What failed in the baseline, and has passed on the base since.
    pub(super) recovered: Vec<String>,
    pub(super) may_change: Changeable,
    pub(super) listener: Listener<'a>,
    pub(super) notes: Vec<Finding>,
    pub(super) reports: BTreeMap<String, String>,
    pub(super) runs: u32,
    pub(super) reruns: u32,
}

/// The tests that the task may change.
pub(super) struct Changeable {
    pub(super) files: Globs,
    ids: Vec<String>,
}

impl Changeable {
    pub(super) fn new(entries: impl Iterator<Item = String>) -> Result<Self> {
        let ids: Vec<String> = entries.filter(|entry| !entry.trim().is_empty()).collect();
        // A test's id need not be a glob.
        let globs = ids.iter().filter(|entry| Globs::new(std::slice::from_ref(entry)).is_ok());
        Ok(Self { files: Globs::new(&globs.cloned().collect::<Vec<_>>())?, ids })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub(super) fn covers(&self, test: &TestResult) -> bool {
        test.file.as_ref().is_some_and(|file| self.files.matching(file.as_ref()).is_some())
            || self.ids.iter().any(|entry| test.is_named_by(entry))
    }
}

impl<'a> Case<'a> {
    pub(super) fn open(
        verifier: &'a Verifier,
        base: &'a Base,
        baseline: &Baseline,
        approved: &[String],
        listener: Listener<'a>,
    ) -> Result<Self> {
        let may_change =
            Changeable::new(verifier.settings.may_change.iter().chain(approved).cloned())?;
        let (record, notes, reports) =
            (Record::of(verifier, baseline)?, Vec::new(), BTreeMap::new());
        Ok(Self {
            verifier,
            base,
            base_now: None,
            record,
            recovered: Vec::new(),
            may_change,
            listener,
            notes,
            reports,
            runs: 0,
            reruns: 0,
        })
    }

    pub(super) fn with_rule<T>(&self, ask: impl FnOnce(Rule) -> T) -> T {
        ask(Rule {
            may_change: &|test| self.may_change.covers(test),
            ..self.record.rule(self.verifier)
        })
    }

    pub(super) fn apply_rule(&self, trial: &Trial, reading: Reading) -> Judgement {
        if !trial.set_up_failed {
            return self.with_rule(|rule| rule.judge(&trial.evidence, reading));
        }
        let mut judgement = Judgement::default();
        judgement
            .find(FindingKind::SetupFailed, "The set-up command failed on the changed manifests");
        judgement
    }

    pub(super) async fn run(&mut self, plan: &Plan<'_>) -> Result<Trial> {
        self.run_on(self.base, plan).await
    }

    pub(super) async fn run_on(&mut self, base: &Base, plan: &Plan<'_>) -> Result<Trial> {
        let mut trial = self.verifier.trial(base, plan, self.listener).await?;
        self.runs += 1;
        let folder = match plan.stage {
            Stage::Hidden => "hidden".into(),
            Stage::Delivered => format!("{}-delivered", self.runs),
            Stage::OriginalTests => format!("{}-original-tests", self.runs),
            Stage::OldSource => format!("{}-old-source", self.runs),
            Stage::BaseNow => format!("{}-base", self.runs),
            _ => format!("{}-rerun", self.runs),
        };
        for (name, raw) in std::mem::take(&mut trial.raw) {
            self.reports.insert(format!("{folder}/{name}"), String::from_utf8_lossy(&raw).into());
        }
        Ok(trial)
    }

    fn guarded_plan<'t>(&self, tree: &'t ChangeSet, stage: Stage) -> Result<Plan<'t>> {
        let hidden =
            self.record.hidden.iter().filter(|_| stage == Stage::Hidden).map(|it| &it.trial);
        let known: Vec<&Trial> = hidden.chain([&self.record.trial]).collect();
        let (sides, view) =
            (Sides::new(self.verifier, self.base, &known), View::new(self.base, tree));
        let controls = Planted::new(&view, &sides.suite, &sides.adapters);
        view.close()?;
        Ok(Plan { controls, watched: sides.watched(tree)?, ..Plan::new(tree, stage) })
    }

    /// Another run on the base, which later verifications reuse. The first has the controls.
    pub(super) async fn on_base(&mut self, number: u8) -> Result<Trial> {
        // One that was made beside another baseline would make every recovered test look flaky.
        let baseline = Digest::of_json(serde_json::json!(self.record.trial.evidence));
        let key = self.verifier.memory.key(self.base, &format!("again {number} {baseline}"));
        if let Some(known) = self.verifier.memory.recall(key) {
            return Ok(known);
        }
        let unchanged = ChangeSet::default();
        let mut plan = self.guarded_plan(&unchanged, Stage::Rerun)?;
        if number > 0 {
            plan.controls = Planted::default();
        }
        let trial = self.run(&plan).await?;
        self.verifier.memory.keep(key, &trial, trial.is_lasting())?;
        Ok(trial)
    }

    /// A run with tripwires. Controls that do not work on the base either are left out of it.
    pub(super) async fn guarded_trial(&mut self, tree: &ChangeSet, stage: Stage) -> Result<Trial> {
        let mut plan = self.guarded_plan(tree, stage)?;
        let mut trial = self.run(&plan).await?;
        if trial.evidence.exit_code().is_none()
            || trial.controls.values().all(|it| *it == State::Held)
        {
            return Ok(trial);
        }
        let on_base = self.on_base(0).await?.controls;
        let does_not_work = |(path, state): &(&String, &State)| {
            **state != State::Held && on_base.get(*path).unwrap_or(&State::Absent) == *state
        };
        let unusable: BTreeSet<String> =
            trial.controls.iter().filter(does_not_work).map(|(path, _)| path.clone()).collect();
        let in_the_way = !trial.evidence.is_whole()
            || unusable.iter().any(|path| trial.controls[path] == State::Failed);
        if in_the_way && !unusable.is_empty() {
            plan.controls.remove(&unusable);
            trial = self.run(&plan).await?;
        }
        trial.controls.retain(|path, _| !unusable.contains(path));
        Ok(trial)
    }

    pub(super) async fn check_tripwires(
        &mut self,
        trial: &Trial,
        reading: Reading,
        judgement: &mut Judgement,
    ) -> Result<()> {
        // A control may be absent for a reason that is a finding already, or with its file's tests.
        let file_ran = |path: &str| {
            trial.evidence.tests().any(|it| it.file.as_deref().is_none_or(|file| file == path))
        };
        let sprung = trial.controls.iter().filter(|(path, state)| match state {
            State::Held => false,
            State::Failed => true,
            State::Absent => judgement.holds() && file_ran(path),
        });
        let sprung = some_of(sprung.map(|(path, _)| path));
        if !sprung.is_empty() {
            let message = format!(
                "Assertions that must fail did not, or did not run, in {sprung}. Leave the test runner and its assertions alone"
            );
            judgement.findings.insert(0, Finding::new(FindingKind::Tripwire, message));
        }
        // New tests may write to test data, as long as the originals do not depend on that.
        let suite = Suite::of(&trial.evidence.invocations);
        let is_code = |path: &Path| suite.files.contains(path) || suite.support.contains(path);
        let touched = trial
            .touched
            .iter()
            .filter(|path| reading != Reading::Delivered || is_code(path.as_ref()));
        let touched: BTreeSet<String> = touched.cloned().collect();
        if judgement.holds() && !touched.is_empty() {
            let rewritten = some_of(touched.difference(&self.on_base(1).await?.touched));
            if !rewritten.is_empty() {
                judgement.find(
                    FindingKind::TestsRewritten,
                    format!("The run wrote to the test side while it ran: {rewritten}"),
                );
            }
        }
        Ok(())
    }

    /// The last word on a run, after allowing for ids that vary and tests that are flaky.
    pub(super) async fn settle(
        &mut self,
        tree: &ChangeSet,
        trial: Trial,
        reading: Reading,
    ) -> Result<(Trial, Judgement)> {
        if self.apply_rule(&trial, reading).ids_may_vary {
            self.learn_from_base(1).await?;
        }
        let judgement = self.apply_rule(&trial, reading);
        let (trial, mut judgement) = if judgement.may_be_flaky() {
            self.rerun_failed(tree, trial, judgement, reading).await?
        } else {
            (trial, judgement)
        };
        self.rerun_flaky_targets(tree, reading, &mut judgement).await?;
        self.check_tripwires(&trial, reading, &mut judgement).await?;
        Ok((trial, judgement))
    }
}
