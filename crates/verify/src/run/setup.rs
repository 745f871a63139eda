//! The set-up command. It has a workspace of its own, since it may have more network than the tests.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_core::settings::CommandLine;
use donegate_core::text::clip;
use donegate_core::verdict::{Progress, Stage};
use donegate_sandbox::Output;
use donegate_workspace::{Base, ChangeSet};

use super::{in_words, printed};
use crate::error::Result;
use crate::{Listener, Verifier, VerifyError};

/// The base as the command left it, with the unignored files that it wrote to; or the output of
/// its failure.
pub(crate) type Prepared = Result<(Base, BTreeSet<String>), Output>;

impl Verifier {
    pub(crate) async fn set_up_base(&self, base: &Base, listener: Listener<'_>) -> Result<Base> {
        let Some(setup) = &self.settings.setup else { return Ok(base.clone()) };
        let prepared = self.set_up(setup, base, &ChangeSet::default(), listener).await?;
        prepared.map(|(base, _)| base).map_err(|output| VerifyError::SetUp {
            command: setup.to_string(),
            why: in_words(&output.ending),
            output: self.with_advice(clip(&printed(&output), 4000)),
        })
    }

    /// Runs the command again if the patch changes a manifest, or a file that the command names.
    pub(crate) async fn set_up_again(
        &self,
        base: &Base,
        patch: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Prepared> {
        match self.setup_for(patch) {
            Some(setup) => self.set_up(setup, base, patch, listener).await,
            None => Ok(Ok((base.clone(), BTreeSet::new()))),
        }
    }

    /// Runs the command again on the untouched base, if `patch` makes it run. A failure leaves the base
    /// as it was.
    pub(crate) async fn set_up_as_for(
        &self,
        base: &Base,
        patch: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Base> {
        let Some(setup) = self.setup_for(patch) else { return Ok(base.clone()) };
        let prepared = self.run_setup(setup, base, &ChangeSet::default(), listener).await?;
        Ok(prepared.map_or_else(|_| base.clone(), |(prepared, _)| prepared))
    }

    fn setup_for(&self, patch: &ChangeSet) -> Option<&CommandLine> {
        let changes_its_input = |setup: &&CommandLine| {
            let line = setup.to_string();
            let names = |path| {
                line.split_whitespace().any(|it| Path::new(it.trim_start_matches("./")) == path)
            };
            patch.changes().any(|(path, _)| self.manifests.matching(path).is_some() || names(path))
        };
        self.settings.setup.as_ref().filter(changes_its_input)
    }

    async fn set_up(
        &self,
        setup: &CommandLine,
        base: &Base,
        patch: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Prepared> {
        let key = self.cache.key(base, &format!("set-up {}", patch.save(self.blobs())?));
        if let Some((id, written)) = self.cache.get::<(Digest, BTreeSet<String>)>(key)
            && let Ok(prepared) = self.workspaces.open(id)
            // Opening a workspace proves that `gc` has not removed the base, and pins it.
            && self.factory.clean(&prepared, &ChangeSet::default()).await.is_ok()
        {
            return Ok(Ok((prepared, written)));
        }
        let prepared = self.run_setup(setup, base, patch, listener).await?;
        if let Ok((prepared, written)) = &prepared {
            self.cache.put(key, &(prepared.id(), written), patch.is_empty())?;
        }
        Ok(prepared)
    }

    async fn run_setup(
        &self,
        setup: &CommandLine,
        base: &Base,
        patch: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Prepared> {
        listener(Progress::Began(Stage::SetUp));
        let workspace = self.factory.clean(base, patch).await?;
        let (_serving, env) = workspace.open_for_setup().await?;
        let output = self.execute(&workspace, setup, env, listener).await?;
        if !output.ending.success() {
            return Ok(Err(output));
        }
        let after = workspace.tree().await?;
        let written = after.changes().filter(|(path, entry)| patch.get(path) != Some(entry));
        let written: BTreeSet<String> =
            written.map(|(path, _)| path.to_string_lossy().into()).collect();
        Ok(Ok((workspace.into_base().await?, written)))
    }
}
