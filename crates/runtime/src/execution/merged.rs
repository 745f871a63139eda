//! Judging trees that no agent made as they stand: a change that is merged with another.

use donegate_core::run::MergeVerdict;
use donegate_core::verdict::{Finding, FindingKind, some_of};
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
        let (verifier, tree) = (&self.verifier, changes.save(onto.blobs())?);
        let (base, baseline) = verifier.baseline_for(onto, Some(changes), &self.progress).await?;
        let verification =
            verifier.verify(&base, &baseline, changes, approved_tests, &self.progress).await?;
        Ok(MergeVerdict { onto: onto.id(), tree, verification: verification.into() })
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
