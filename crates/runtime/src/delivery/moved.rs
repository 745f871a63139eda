//! Merging a run's change onto a default branch that has moved on since the run began.

use std::path::PathBuf;

use donegate_core::run::MergeVerdict;
use donegate_workspace::{Base, ChangeSet};

use super::DeliveryStep;
use super::error::{DeliveryError, Result};
use super::git::{Git, fields, path_of};
use super::index::Index;
use crate::execution::blocking;

pub(super) struct Moved {
    /// The files of the branch's tip, beside the dependencies that the source has installed.
    pub(super) base: Base,
    pub(super) changes: ChangeSet,
}

impl Moved {
    /// `old` has the files of the commit `parent`. `None` if no base can hold what has changed from
    /// there to `tip`: a path outside the run's folder, a submodule, or a file under a filter.
    pub(super) async fn between(
        delivery: &DeliveryStep,
        git: &Git,
        old: &Base,
        (parent, tip): (&str, &str),
    ) -> Result<Option<Self>> {
        let ask = ["diff-tree", "-r", "-z", "--no-renames", "--name-only", parent, tip];
        let listed = git.call(&ask).bytes().await?;
        let mut paths: Vec<PathBuf> = Vec::new();
        for path in fields(&listed).map(path_of) {
            let Ok(inside) = path.strip_prefix(&git.prefix) else { return Ok(None) };
            paths.extend((!old.left_out(inside)).then(|| inside.to_owned()));
        }
        let index = Index::at(git, old, tip).await?;
        let Some(since) = index.checked_out(&paths).await? else { return Ok(None) };
        let (context, old) = (delivery.context.clone(), old.clone());
        let merge = move || -> Result<_> {
            let config = &context.config;
            let base = config.workspaces.advance(&config.id, &old, &since, &config.settings)?;
            let merged = base.merge(&old, &ChangeSet::default(), &context.changes)?;
            Ok((base, merged))
        };
        let (base, merged) = blocking(merge).await??;
        if !merged.conflicts.is_empty() {
            let run = delivery.run.run_id.clone();
            Err(DeliveryError::Conflict { run, paths: merged.conflicts })
        } else if merged.changes.is_empty() {
            Err(DeliveryError::AlreadyThere)
        } else {
            Ok(Some(Self { base, changes: merged.changes }))
        }
    }

    /// Fails unless the merged tree passes, or has only the items that were accepted.
    pub(super) async fn judge(&self, delivery: &DeliveryStep) -> Result<MergeVerdict> {
        let DeliveryStep { files, approved_tests, run, .. } = delivery;
        let verdict =
            Box::pin(files.judge_merge(&self.base, &self.changes, approved_tests)).await?;
        match verdict.objections(run.acceptance.as_ref()) {
            Some(reasons) => Err(DeliveryError::MergeFails { run: run.run_id.clone(), reasons }),
            None => Ok(verdict),
        }
    }
}
