//! Learning how the tests do on the untouched base.

pub(crate) mod hidden;
mod usable;

use std::collections::BTreeSet;
use std::sync::PoisonError;
use std::time::Duration;

use donegate_core::text::clip;
use donegate_core::verdict::{
    Baseline, Ending, Failure, Outcome, Reading, Rule, Shortlist, Stage, Variation, some_of,
};
use donegate_ecosystems::Reach;
use donegate_store::blobs::Blobs;
use donegate_workspace::{Base, ChangeSet, Workspace};
use futures::FutureExt;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::run::{Busy, Guess, Plan, TestRun};
use crate::tree::Tree;
use crate::{Listener, Verifier, VerifyError};
use hidden::Hidden;
pub use hidden::HiddenTests;

const FORMAT: u32 = 1;
const CACHE_KEY: &str = "baseline";
/// Below this, running the targets first would save next to nothing.
const LONG_SUITE: Duration = Duration::from_secs(2);

/// Gives the runs that may go beside a baseline, for the base as the set-up command left it.
type Company<'a> = &'a (dyn Fn(&Base) -> Result<Vec<Guess>> + Sync);

/// All that verdicts need of a baseline.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    #[serde(rename = "trial")]
    pub(super) run: TestRun,
    pub(super) variation: Variation,
    /// The entries of `must_pass` that do not name hidden tests.
    pub(super) must_pass: Vec<String>,
    /// Tests that hidden ones replace with other expectations.
    pub(super) superseded: BTreeSet<String>,
    pub(super) hidden: Option<Hidden>,
}

impl Record {
    pub(super) fn of(verifier: &Verifier, baseline: &Baseline) -> Result<Self> {
        Self::load(verifier.blobs(), baseline)
    }

    pub(super) fn load(blobs: &Blobs, baseline: &Baseline) -> Result<Self> {
        let record: Self = blobs.get_json(baseline.record.ok_or(VerifyError::NoRecord)?)?;
        if record.version == FORMAT { Ok(record) } else { Err(VerifyError::NoRecord) }
    }

    pub(super) fn rule<'a>(&'a self, verifier: &Verifier) -> Rule<'a> {
        Rule {
            before: &self.run.evidence,
            must_pass: &self.must_pass,
            // Where `must_pass` names only hidden tests, no other failure is a target.
            refactor: verifier.settings.refactor || !verifier.settings.must_pass.is_empty(),
            excused: &self.superseded,
            variation: &self.variation,
            may_change: &|_| false,
        }
    }
}

impl Verifier {
    /// Gives the base as the set-up command left it, and its test results. A test command that
    /// cannot work is an error.
    pub async fn baseline(&self, base: &Base, listener: Listener<'_>) -> Result<(Base, Baseline)> {
        self.baseline_beside(base, &|_| Ok(Vec::new()), listener).await
    }

    pub(crate) async fn baseline_beside(
        &self,
        base: &Base,
        company: Company<'_>,
        listener: Listener<'_>,
    ) -> Result<(Base, Baseline)> {
        let _busy = Busy::begin();
        let hidden = self.hidden_tests()?;
        self.compile_imports(base, listener).boxed().await?;
        let base = self.set_up_base(base, listener).await?;
        let key = self.cache.key(&base, CACHE_KEY);
        let recalled: Option<(TestRun, Variation)> =
            self.cache.get(key).filter(|_| !self.lacks_build(&base));
        let reused = recalled.is_some();
        let (run, variation) = match recalled {
            Some(known) => known,
            None => self.first_run(&base, company, listener).boxed().await?,
        };
        self.check_usable(&base, &run)?;
        if !reused {
            // A service that came back between two runs looks flaky, and must not stay excused.
            let persistent = run.is_cacheable() && variation.flaky.is_empty();
            self.cache.put(key, &(&run, &variation), persistent)?;
        }
        let must_pass = self.settings.must_pass.clone();
        let mut record = Record {
            version: FORMAT,
            run,
            variation,
            must_pass,
            superseded: BTreeSet::new(),
            hidden: None,
        };
        if let Some(files) = hidden {
            self.learn_hidden(&base, &files, &mut record, listener).await?;
        }
        self.check_complete(&base, &record).inspect_err(|_| self.forget_baseline(&base))?;
        let failing_checks = self.failing_checks(&base, listener).await?;
        let mut baseline =
            Baseline { image_id: self.factory.image_id(), ..self.describe(&base, &record)? };
        baseline.needs_new_test &= failing_checks.is_empty() || self.settings.require_new_test;
        baseline.failing_checks = failing_checks;
        Ok((base, Baseline { reused, record: Some(self.blobs().put_json(&record)?), ..baseline }))
    }

    /// Makes the next run on `base` learn its baseline afresh.
    pub(super) fn forget_baseline(&self, base: &Base) {
        self.cache.remove(self.cache.key(base, CACHE_KEY));
    }

    /// A flaky failure would make any change look like its fix. So the failures run once more in
    /// the same workspace, which is quick, and if one passes, whole runs in clean rooms decide.
    async fn first_run(
        &self,
        base: &Base,
        company: Company<'_>,
        listener: Listener<'_>,
    ) -> Result<(TestRun, Variation)> {
        let (unchanged, mut variation) = (ChangeSet::default(), Variation::default());
        let (workspace, mut run) = self.run_unchanged(base, company, listener).await?;
        let failed: Vec<String> = run.evidence.failed().map(|test| test.id.clone()).collect();
        if run.evidence.exit_code().is_none() {
            return Ok((run, variation));
        }
        if self.settings.flaky_reruns == 0 || failed.is_empty() || run.evidence.was_cut_short() {
            self.keep_build(base, workspace).await?;
            return Ok((run, variation));
        }
        let filter = if failed.len() <= Plan::MOST_FILTERED { &failed[..] } else { &[] };
        let plan = Plan { filter, ..Plan::new(&unchanged, Stage::Rerun) };
        let again = self.run_in(&workspace, base, &plan, listener).await?;
        self.keep_build(base, workspace).await?;
        run.failures_are_quick = run.took >= LONG_SUITE.max(again.took * 2)
            && again.evidence.tests().count() < run.evidence.tests().count();
        if again.evidence.tests().any(|it| it.outcome == Outcome::Passed && failed.contains(&it.id))
        {
            for _ in 0..self.settings.flaky_reruns {
                let again = self.run(base, &Plan::new(&unchanged, Stage::Rerun), listener).await?;
                variation.learn(&run.evidence, &again.evidence);
            }
        }
        Ok((run, variation))
    }

    /// The baseline's run, and the workspace as it left it.
    async fn run_unchanged(
        &self,
        base: &Base,
        company: Company<'_>,
        listener: Listener<'_>,
    ) -> Result<(Workspace, TestRun)> {
        let guesses = company(base)?;
        let (unchanged, is_alone) = (ChangeSet::default(), guesses.is_empty());
        let workspace = self.clean_room(base, &unchanged).await?;
        let plan = Plan::new(&unchanged, Stage::Baseline);
        let main = self.run_in(&workspace, base, &plan, listener).boxed();
        let is_usable = |run: &TestRun| self.check_usable(base, run).is_ok();
        let (run, ahead) = self.beside(base, main, guesses, &is_usable).await?;
        *self.early.lock().unwrap_or_else(PoisonError::into_inner) = ahead;
        if is_alone || self.counts_with_company(base, &unchanged, &run, &[], listener).await? {
            return Ok((workspace, run));
        }
        drop(workspace);
        let workspace = self.clean_room(base, &unchanged).await?;
        let plan = Plan::new(&unchanged, Stage::Rerun);
        let run = self.run_in(&workspace, base, &plan, listener).await?;
        Ok((workspace, run))
    }

    fn describe(&self, base: &Base, record: &Record) -> Result<Baseline> {
        let (settings, rule, evidence) = (&self.settings, record.rule(self), &record.run.evidence);
        let unloaded = evidence.errors().filter(|error| !rule.tolerates(error)).map(Failure::from);
        let targets =
            Shortlist::new(unloaded.chain(rule.targets().map(Failure::from)), Failure::LISTED);
        let proved = rule.has_target() || record.hidden.as_ref().is_some_and(|it| it.fails_on_base);
        let required = settings.checks.iter().filter(|(_, check)| !check.advisory);
        let unexplained =
            !evidence.succeeded() && targets.is_empty() && evidence.failed().next().is_none();
        Ok(Baseline {
            exit_code: evidence.exit_code(),
            tests: evidence.counts(),
            runners: evidence.runners(),
            targets,
            tolerated: Shortlist::new(rule.judge(evidence, Reading::Both).tolerated, 20),
            must_pass: record.must_pass.clone(),
            may_change: settings.may_change.clone(),
            checks: required
                .map(|(name, check)| (name.clone(), check.command.to_string()))
                .collect(),
            needs_new_test: settings.require_new_test || !(proved || settings.refactor),
            refactor: settings.refactor,
            has_hidden_tests: record.hidden.is_some(),
            output: if unexplained { clip(&record.run.output(), 3000) } else { String::new() },
            warnings: self.warnings(base, record)?,
            ..Baseline::default()
        })
    }

    fn warnings(&self, base: &Base, record: &Record) -> Result<Vec<String>> {
        let (evidence, unchanged) = (&record.run.evidence, ChangeSet::default());
        let tree = Tree::new(base, &unchanged);
        let mut presumed = Reach::of(&self.command.to_string(), &tree).presumed;
        tree.close()?;
        presumed.retain(|path| {
            self.source_files.matching(path).is_none() && self.test_files.matching(path).is_none()
        });
        let unseen = record
            .must_pass
            .iter()
            .filter(|entry| !evidence.tests().any(|it| it.is_named_by(entry)));
        // Caches that a tool checks against the source cannot sway a verdict.
        let inherited = base.ignored_folders()?;
        let inherited =
            inherited.map(|path| path.to_string_lossy()).filter(|it| !it.contains("cache"));
        let about = |names: String, warning: &str| {
            (!names.is_empty()).then(|| format!("{warning}: {names}"))
        };
        let warnings = [
            evidence.invocations.is_empty().then(|| {
                "No test runner reported, so the exit status is all the evidence. If the command \
                 writes JUnit or TAP, name the report in `verify.reports`."
                    .into()
            }),
            (evidence.ending == Ending::TimedOut).then(|| {
                "The tests did not finish in time. Unless that is the bug, raise `verify.timeout`.".into()
            }),
            about(some_of(inherited), "The tests also see these ignored folders, as they are now"),
            self.advice_on_scripts(&record.run.output()),
            about(some_of(&record.variation.flaky), "These are flaky"),
            about(some_of(unseen), "No test has yet matched these entries of `verify.must_pass`"),
            about(
                some_of(presumed.iter().map(|path| path.to_string_lossy())),
                "The command runs these, so they count as tests. If the change belongs in one, name it in `verify.source_files`",
            ),
        ];
        Ok(warnings.into_iter().flatten().chain(evidence.faults.first().cloned()).collect())
    }
}
