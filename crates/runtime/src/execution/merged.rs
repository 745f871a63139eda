//! Judging trees that no agent made as they stand: a change that is merged with another.

use donegate_core::run::{MergeVerdict, State};
use donegate_core::verdict::{Baseline, Finding, FindingKind, some_of};
use donegate_workspace::{Base, ChangeSet};

use super::{Result, RunFiles};

impl RunFiles {
    /// The verdict that a run would get if it began at `onto`, and made `changes`.
    pub(crate) async fn judge_merge(
        &self,
        onto: &Base,
        changes: &ChangeSet,
        approved_tests: &[String],
    ) -> Result<MergeVerdict> {
        Ok(self.baseline_and_verdict(onto, changes, approved_tests).await?.1)
    }

    /// As [`Self::judge_merge`], for a user's working tree. A test of theirs that fails there, such
    /// as one for work that they have begun, is not the run's to fix.
    pub(crate) async fn judge_landing(
        self,
        onto: &Base,
        changes: &ChangeSet,
        run: &State,
    ) -> Result<MergeVerdict> {
        let approved = &run.agent.approved_tests;
        let (before, verdict) = self.baseline_and_verdict(onto, changes, approved).await?;
        if !run.verification().is_some_and(|own| verdict.fails_only_as(&before, own)) {
            return Ok(verdict);
        }
        let lenient = Self { verifier: self.verifier.excusing_old_failures(), ..self };
        lenient.judge_merge(onto, changes, approved).await
    }

    async fn baseline_and_verdict(
        &self,
        onto: &Base,
        changes: &ChangeSet,
        approved_tests: &[String],
    ) -> Result<(Baseline, MergeVerdict)> {
        let (verifier, tree) = (&self.verifier, changes.save(onto.blobs())?);
        // Boxed, or callers' futures nest deeper than the compiler allows.
        let (base, baseline) =
            Box::pin(verifier.baseline_for(onto, Some(changes), &self.progress)).await?;
        let judged = verifier.verify(&base, &baseline, changes, approved_tests, &self.progress);
        let verification = Box::new(Box::pin(judged).await?);
        Ok((baseline, MergeVerdict { onto: onto.id(), tree, verification }))
    }
}

/// No test notices a conflict that is left in a file which it never reads.
pub(super) fn unresolved(base: &Base, changes: &ChangeSet) -> Result<Option<Finding>> {
    let paths = base.unresolved(changes)?;
    let names = some_of(paths.iter().map(|path| path.to_string_lossy()));
    let message = format!(
        "Conflicts are not resolved: {names}. Keep what both sides need, and remove each marker \
         and each file that holds a side"
    );
    Ok((!paths.is_empty()).then(|| Finding::new(FindingKind::Conflict, message)))
}
