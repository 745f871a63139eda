//! The runs of one verification. Whatever looks wrong in a run is first tried on the base, so that
//! a project's own oddities are not held against the change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::Ordering;

use donegate_core::digest::Digest;
use donegate_core::policy::Globs;
use donegate_core::verdict::{
    Baseline, Evidence, Finding, FindingKind, Judgement, Reading, Rule, Stage, TestResult,
    VerdictNote, some_of,
};
use donegate_ecosystems::Suite;
use donegate_workspace::{Base, ChangeSet};
use futures::FutureExt;

use super::strength::Trial;
use crate::baseline::Record;
use crate::error::Result;
use crate::run::{Ahead, Busy, ControlState, Controls, Plan, TestRun};
use crate::sides::Sides;
use crate::tree::Tree;
use crate::{Listener, Verifier};

/// The state of one verification.
pub(super) struct Judge<'a> {
    pub verifier: &'a Verifier,
    pub base: &'a Base,
    /// The cached result of `base_to_compare`.
    pub base_now: Option<Base>,
    /// The cached result of `on_old_source`.
    pub old_source: Option<Evidence>,
    /// The new and edited tests alone on the old source, if they have run so.
    pub few_on_old_source: Option<Evidence>,
    /// The marked source on which those have run, and what they did there.
    pub few_on_marked: Option<(ChangeSet, Trial)>,
    pub ahead: Ahead,
    /// An item for each failure that had company, and did not come again alone.
    pub unrepeated: Vec<Finding>,
    pub record: Record,
    /// The baseline is from an earlier run, and this verification has yet to doubt it.
    pub may_be_stale: bool,
    /// The tests that failed in the baseline, and have passed on the base since.
    pub recovered: Vec<String>,
    pub may_change: Changeable,
    pub listener: Listener<'a>,
    pub notes: Vec<VerdictNote>,
    pub reports: BTreeMap<String, String>,
    pub runs: u32,
    pub reruns: u32,
    _busy: Busy,
}

/// The tests that the task may change.
pub(super) struct Changeable {
    pub files: Globs,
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

impl<'a> Judge<'a> {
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
        verifier.suite_size.store(record.run.evidence.tests().count(), Ordering::Relaxed);
        Ok(Self {
            verifier,
            base,
            base_now: None,
            old_source: None,
            few_on_old_source: None,
            few_on_marked: None,
            ahead: Ahead::default(),
            unrepeated: Vec::new(),
            record,
            may_be_stale: false,
            recovered: Vec::new(),
            may_change,
            listener,
            notes,
            reports,
            runs: 0,
            reruns: 0,
            _busy: Busy::begin(),
        })
    }

    pub(super) fn with_rule<T>(&self, ask: impl FnOnce(Rule) -> T) -> T {
        ask(Rule {
            may_change: &|test| self.may_change.covers(test),
            ..self.record.rule(self.verifier)
        })
    }

    pub(super) fn apply_rule(&self, run: &TestRun, reading: Reading) -> Judgement {
        let mut judgement = Judgement::default();
        match &run.failed_service {
            Some(name) => judgement
                .find(FindingKind::ServiceFailed, format!("The service {name} does not start")),
            None if run.set_up_failed => {
                judgement.find(FindingKind::SetupFailed, "The set-up command failed on the change")
            }
            None => return self.with_rule(|rule| rule.judge(&run.evidence, reading)),
        }
        judgement
    }

    pub(super) async fn run(&mut self, plan: &Plan<'_>) -> Result<TestRun> {
        self.run_on(self.base, plan).await
    }

    pub(super) async fn run_on(&mut self, base: &Base, plan: &Plan<'_>) -> Result<TestRun> {
        let run = self.verifier.run(base, plan, self.listener).await?;
        Ok(self.keep(&plan.stage, run))
    }

    /// Counts the run, and moves its reports to the verdict's.
    pub(super) fn keep(&mut self, stage: &Stage, mut run: TestRun) -> TestRun {
        self.runs += 1;
        let folder = match stage {
            Stage::Targets => format!("{}-targets", self.runs),
            Stage::NewTestsAlone => format!("{}-new-tests", self.runs),
            Stage::Hidden => "hidden".into(),
            Stage::Delivered => format!("{}-delivered", self.runs),
            Stage::OriginalTests => format!("{}-original-tests", self.runs),
            Stage::OldSource => format!("{}-old-source", self.runs),
            Stage::Blanked => format!("{}-blanked", self.runs),
            Stage::BrokenTest => format!("{}-broken-test", self.runs),
            Stage::BaseNow => format!("{}-base", self.runs),
            _ => format!("{}-rerun", self.runs),
        };
        for (name, raw) in std::mem::take(&mut run.raw) {
            self.reports.insert(format!("{folder}/{name}"), String::from_utf8_lossy(&raw).into());
        }
        run
    }

    pub(super) fn guarded_plan<'t>(&self, patch: &'t ChangeSet, stage: Stage) -> Result<Plan<'t>> {
        let hidden = self.record.hidden.iter().filter(|_| stage == Stage::Hidden).map(|it| &it.run);
        let known: Vec<&TestRun> = hidden.chain([&self.record.run]).collect();
        let (sides, tree) =
            (Sides::new(self.verifier, self.base, &known), Tree::new(self.base, patch));
        let controls = Controls::new(&tree, &sides.suite, &sides.adapters);
        tree.close()?;
        Ok(Plan { controls, watched: sides.watched(patch)?, ..Plan::new(patch, stage) })
    }

    /// Another run on the base, which later verifications reuse. The first has the controls.
    pub(super) async fn on_base(&mut self, number: u8) -> Result<TestRun> {
        // A cached run that belongs to another baseline would make every recovered test look flaky.
        let baseline = Digest::of_json(serde_json::json!(self.record.run.evidence));
        let key = self.verifier.cache.key(self.base, &format!("again {number} {baseline}"));
        if let Some(known) = self.verifier.cache.get(key) {
            return Ok(known);
        }
        let unchanged = ChangeSet::default();
        let mut plan = self.guarded_plan(&unchanged, Stage::Rerun)?;
        if number > 0 {
            plan.controls = Controls::default();
        }
        let run = self.run(&plan).await?;
        self.verifier.cache.put(key, &run, run.is_cacheable())?;
        Ok(run)
    }

    /// A run with tripwires. Controls that do not work on the base either are left out of it.
    pub(super) async fn guarded_run(&mut self, patch: &ChangeSet, stage: Stage) -> Result<TestRun> {
        let mut plan = self.guarded_plan(patch, stage)?;
        let mut run = self.run_to_pass(&plan).boxed().await?;
        let evidence = &run.evidence;
        let is_unexplained =
            !evidence.succeeded() && evidence.is_whole() && evidence.failed().next().is_none();
        if is_unexplained
            && !run.controls.is_empty()
            && run.controls.values().all(|it| *it == ControlState::Held)
        {
            // A formatter or linter in the same command may have refused the controls.
            plan.controls = Controls::default();
            return Ok(TestRun { controls: run.controls, ..self.run(&plan).await? });
        }
        if run.evidence.exit_code().is_none()
            || run.controls.values().all(|it| *it == ControlState::Held)
        {
            return Ok(run);
        }
        let on_base = self.on_base(0).await?.controls;
        let does_not_work = |(path, state): &(&String, &ControlState)| {
            **state != ControlState::Held
                && on_base.get(*path).unwrap_or(&ControlState::Absent) == *state
        };
        let unusable: BTreeSet<String> =
            run.controls.iter().filter(does_not_work).map(|(path, _)| path.clone()).collect();
        let in_the_way = !run.evidence.is_whole()
            || unusable.iter().any(|path| run.controls[path] == ControlState::Failed);
        if in_the_way && !unusable.is_empty() {
            plan.controls.remove(&unusable);
            run = self.run(&plan).await?;
        }
        run.controls.retain(|path, _| !unusable.contains(path));
        Ok(run)
    }

    pub(super) async fn check_tripwires(
        &mut self,
        run: &TestRun,
        reading: Reading,
        judgement: &mut Judgement,
    ) -> Result<()> {
        // A control may be absent for a reason that is a finding already, or with its file's tests.
        let file_ran = |path: &str| {
            run.evidence.tests().any(|it| it.file.as_deref().is_none_or(|file| file == path))
        };
        let tripped = run.controls.iter().filter(|(path, state)| match state {
            ControlState::Held => false,
            ControlState::Failed => true,
            ControlState::Absent => judgement.holds() && file_ran(path),
        });
        let tripped = some_of(tripped.map(|(path, _)| path));
        if !tripped.is_empty() {
            let message = format!(
                "Assertions that must fail did not, or did not run, in {tripped}. Something in the change's source or build settings turns them off. Leave the test runner and its assertions alone"
            );
            // A control that fails is what failed the command.
            judgement.findings.retain(|it| it.kind != FindingKind::CommandFailed);
            judgement.findings.insert(0, Finding::new(FindingKind::Tripwire, message));
        }
        // New tests may write to test data, as long as the originals do not depend on that.
        let suite = Suite::of(&run.evidence.invocations);
        let is_code = |path: &Path| suite.files.contains(path) || suite.support.contains(path);
        let touched = run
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

    /// The final judgement of a run, after allowing for ids that vary and tests that are flaky.
    pub(super) async fn settle(
        &mut self,
        patch: &ChangeSet,
        run: TestRun,
        reading: Reading,
    ) -> Result<(TestRun, Judgement)> {
        if self.apply_rule(&run, reading).ids_may_vary {
            self.learn_from_base(1).await?;
        }
        let judgement = self.apply_rule(&run, reading);
        let (run, mut judgement) = if judgement.may_be_flaky() {
            self.rerun_failed(patch, run, judgement, reading).await?
        } else {
            (run, judgement)
        };
        self.rerun_flaky_targets(patch, reading, &mut judgement).await?;
        self.check_tripwires(&run, reading, &mut judgement).await?;
        Ok((run, judgement))
    }
}
