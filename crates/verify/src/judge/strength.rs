//! How strong the evidence is. These runs are of altered source and come after the verdict, so
//! nothing that happens in them can change it, not even an error.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use donegate_core::verdict::{Ending, Evidence, FindingKind, Judgement, VerdictNote, Verification};
use donegate_ecosystems::syntax::MARK_PATH;
use donegate_ecosystems::{facts, is_code};
use donegate_workspace::{Change, ChangeSet};

use super::Trees;
use super::proof::Passed;
use super::runs::Judge;
use super::source::SourceFile;
use crate::error::Result;
use crate::run::Plan;
use crate::sides::Sides;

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
    pub(super) fn of(passed: &Passed, proving: &[String], took: Duration) -> Result<Self> {
        let Passed { trees, delivered, judgement, .. } = passed;
        let (source, own_tests) = (measured(trees)?, own_tests(judgement, proving));
        let (patch, delivered) = (trees.patch.clone(), Evidence::clone(delivered));
        Ok(Self { patch, source, delivered, took, own_tests })
    }
}

/// The changed files whose lines can be measured.
pub(super) fn measured(trees: &Trees) -> Result<Vec<SourceFile>> {
    let mut source = trees.source()?;
    source.retain(|file| {
        let name = file.path.to_string_lossy();
        let mut left_aside = facts(|it| it.stubs).chain(facts(|it| it.generated));
        is_code(&file.path)
            && matches!(trees.patch.get(&file.path), Some(Change::File { .. }))
            && !left_aside.any(|ending| name.ends_with(ending))
    });
    Ok(source)
}

pub(super) fn own_tests(judgement: &Judgement, proving: &[String]) -> Vec<String> {
    judgement.fixed.iter().chain(&judgement.added).chain(proving).cloned().collect()
}

/// One run of altered source.
pub(super) struct Trial {
    pub evidence: Evidence,
    /// The numbers of the marks that it reached.
    pub marks: BTreeSet<usize>,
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

    /// Runs the tests on `plan`'s tree with these files in place of its own, for at most `limit`.
    pub(super) async fn trial(
        &mut self,
        plan: Plan<'_>,
        files: &[(PathBuf, String)],
        limit: Duration,
    ) -> Result<Trial> {
        let (verifier, tree) = (self.verifier, self.with_files(plan.patch, files)?);
        let plan = Plan { filter: plan.filter, ..Plan::new(&tree, plan.stage) };
        if let Some(run) = self.take_guess(&plan)
            && run.evidence.is_whole()
            && run.evidence.failed().next().is_none()
        {
            self.runs += 1;
            return Ok(Trial { evidence: run.evidence, marks: run.marks });
        }
        let Ok((base, _)) = verifier.set_up_again(self.base, &tree, self.listener).await? else {
            return Ok(Trial::unfinished(Ending::Stopped("could not be set up".into())));
        };
        let workspace = verifier.clean_room(&base, &tree).await?;
        let sandbox = workspace.sandbox();
        // Under Landlock alone, only a sandbox that is open knows its folder for temporary files.
        let prefix = MARK_PATH.trim_start_matches("/tmp/");
        let marks_at = sandbox.temporary().join(prefix).to_string_lossy().into_owned();
        if marks_at != MARK_PATH {
            for (path, text) in files {
                sandbox.write(path, text.replace(MARK_PATH, &marks_at).as_bytes()).await?;
            }
        }
        self.runs += 1;
        let run = verifier.run_in(&workspace, &base, &plan, self.listener);
        let Ok(run) = tokio::time::timeout(limit, run).await else {
            return Ok(Trial::unfinished(Ending::TimedOut));
        };
        let run = run?;
        Ok(Trial { evidence: run.evidence, marks: run.marks })
    }

    pub(super) fn with_files(
        &self,
        patch: &ChangeSet,
        files: &[(PathBuf, String)],
    ) -> Result<ChangeSet> {
        let (sides, mut tree) = (Sides::new(self.verifier, self.base, &[]), patch.clone());
        for (path, text) in files {
            sides.replace(&mut tree, patch, path, text)?;
        }
        Ok(tree)
    }
}

pub(super) fn weak(message: String) -> VerdictNote {
    VerdictNote::new(FindingKind::WeakEvidence, message)
}
