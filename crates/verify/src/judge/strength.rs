//! How strong the evidence is. This comes after the verdict, so nothing that happens here can
//! change it, not even an error.

use std::collections::BTreeSet;
use std::time::Duration;

use donegate_core::verdict::{Ending, Evidence, FindingKind, VerdictNote, Verification};
use donegate_ecosystems::{facts, is_code};
use donegate_workspace::{Change, ChangeSet};

use super::Trees;
use super::proof::Passed;
use super::runs::Judge;
use super::source::SourceFile;
use crate::error::Result;
use crate::run::{Plan, TestRun};

/// A change whose tests pass.
pub(super) struct Subject {
    pub patch: ChangeSet,
    pub source: Vec<SourceFile>,
    pub delivered: Evidence,
    /// How long the delivered run took.
    pub took: Duration,
    /// The ids of the tests that the change adds or turns green.
    pub own_tests: Vec<String>,
}

impl Subject {
    pub(super) fn of(passed: &Passed, proving: &[String]) -> Result<Self> {
        let Passed { trees, delivered, judgement, took, .. } = *passed;
        let own_tests = [&judgement.fixed, &judgement.added, proving].concat();
        let source = measured(trees)?;
        let (patch, delivered) = (trees.patch.clone(), Evidence::clone(delivered));
        Ok(Self { patch, source, delivered, took, own_tests })
    }
}

/// The changed files whose lines can be measured.
pub(super) fn measured(trees: &Trees) -> Result<Vec<SourceFile>> {
    let mut source = trees.source()?.to_vec();
    source.retain(|file| {
        let name = file.path.to_string_lossy();
        let mut left_aside = facts(|it| it.stubs).chain(facts(|it| it.generated));
        is_code(&file.path)
            && matches!(trees.patch.get(&file.path), Some(Change::File { .. }))
            && !left_aside.any(|ending| name.ends_with(ending))
    });
    Ok(source)
}

/// How long a run of marked source may take, if the delivered run `took` so long.
pub(super) fn limit_with_marks(took: Duration) -> Duration {
    took * 4 + Duration::from_secs(30)
}

/// One run of altered source.
pub(super) struct Trial {
    pub evidence: Evidence,
    /// The numbers of the marks that it reached.
    pub marks: BTreeSet<usize>,
}

impl From<TestRun> for Trial {
    fn from(run: TestRun) -> Self {
        Self { evidence: run.evidence, marks: run.marks }
    }
}

impl Trial {
    fn unfinished(ending: Ending) -> Self {
        let evidence = Evidence { ending, invocations: Vec::new(), faults: Vec::new() };
        Self { evidence, marks: BTreeSet::new() }
    }
}

impl Judge<'_> {
    /// Lists the untested lines and, with a `budget` for them, the surviving mutants.
    pub(super) async fn weigh(
        &mut self,
        subject: Option<Subject>,
        budget: Option<Duration>,
        verification: &mut Verification,
    ) {
        let Some(mut subject) = subject else { return };
        if let Err(error) = self.find_untested(&mut subject, verification).await {
            verification.notes.push(weak(format!("No changed line was measured: {error}")));
        }
        if let Some(budget) = budget.filter(|_| !verification.is_refusal())
            && let Err(error) = self.mutate(&subject, budget, verification).await
        {
            verification.notes.push(weak(format!("Mutation stopped early: {error}")));
        }
    }

    /// Runs the tests for at most `limit`, not counting the set-up command.
    pub(super) async fn trial(&mut self, plan: &Plan<'_>, limit: Duration) -> Result<Trial> {
        let verifier = self.verifier;
        if let Some(run) = self.take_guess(plan)
            && run.evidence.is_whole()
            && run.evidence.failed().next().is_none()
        {
            self.runs += 1;
            return Ok(run.into());
        }
        let Ok((base, _)) = verifier.set_up_again(self.base, plan.patch, self.listener).await?
        else {
            return Ok(Trial::unfinished(Ending::Stopped("could not be set up".into())));
        };
        let workspace = verifier.clean_room(&base, plan.patch).await?;
        self.runs += 1;
        let run = verifier.run_in(&workspace, &base, plan, self.listener);
        match tokio::time::timeout(limit, run).await {
            Ok(run) => Ok(run?.into()),
            Err(_) => Ok(Trial::unfinished(Ending::TimedOut)),
        }
    }
}

pub(super) fn weak(message: String) -> VerdictNote {
    VerdictNote::new(FindingKind::WeakEvidence, message)
}
