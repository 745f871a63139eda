//! The set-up command. It has a workspace of its own, since it may have more network than the tests.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_core::settings::CommandLine;
use donegate_core::text::clip;
use donegate_core::verdict::{Progress, Stage};
use donegate_ecosystems::{facts, is_built_extension, is_documentation, is_native_source};
use donegate_sandbox::{Command, Output};
use donegate_workspace::{Base, Change, ChangeSet};

use super::{in_words, printed};
use crate::error::Result;
use crate::{Listener, Verifier, VerifyError};

/// The base as the command left it, with the unignored files that it wrote to; or the output of
/// its failure.
pub(crate) type Prepared = Result<(Base, BTreeSet<String>), Output>;

impl Verifier {
    /// Whether the baseline makes a new base.
    pub fn has_set_up(&self) -> bool {
        self.settings.setup.is_some() || self.factory.has_service_presets()
    }

    pub(crate) async fn set_up_base(&self, base: &Base, listener: Listener<'_>) -> Result<Base> {
        if !self.has_set_up() {
            return Ok(base.clone());
        }
        let nothing = CommandLine::Shell(":".into());
        let setup = self.settings.setup.as_ref().unwrap_or(&nothing);
        let prepared = self.set_up(setup, base, &ChangeSet::default(), listener).await?;
        prepared.map(|(base, _)| base).map_err(|output| VerifyError::SetUp {
            command: setup.to_string(),
            why: in_words(&output.ending),
            output: self.with_advice(clip(&printed(&output), 4000)),
        })
    }

    /// Runs the command again if the patch changes a manifest, a file that the command names, or
    /// source from which it may have built something.
    pub(crate) async fn set_up_again(
        &self,
        base: &Base,
        patch: &ChangeSet,
        listener: Listener<'_>,
    ) -> Result<Prepared> {
        match self.setup_for(base, patch) {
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
        let Some(setup) = self.setup_for(base, patch) else { return Ok(base.clone()) };
        let prepared = self.run_setup(setup, base, &ChangeSet::default(), listener).await?;
        Ok(prepared.map_or_else(|_| base.clone(), |(prepared, _)| prepared))
    }

    pub(crate) fn setup_for(&self, base: &Base, patch: &ChangeSet) -> Option<&CommandLine> {
        let changes_its_input = |setup: &&CommandLine| {
            let line = setup.to_string();
            let names = |path| {
                line.split_whitespace().any(|it| Path::new(it.trim_start_matches("./")) == path)
            };
            patch.changes().any(|(path, _)| self.manifests.matching(path).is_some() || names(path))
                || self.outdates_a_build(base, patch)
        };
        self.settings.setup.as_ref().filter(changes_its_input)
    }

    /// A build brings output up to date, but seldom removes that of a deleted file.
    fn outdates_a_build(&self, base: &Base, patch: &ChangeSet) -> bool {
        let is_input = |(path, change): (&Path, &Change)| {
            !is_documentation(path) && (self.settings.build.is_none() || *change == Change::Deleted)
        };
        let is_native = patch.changes().any(|(path, _)| is_native_source(path));
        (is_native && base.ignored().any(is_built_extension))
            || (patch.changes().any(is_input) && self.output_in(base).next().is_some())
    }

    /// The ignored paths that may have been made from the source.
    fn output_in<'a>(&'a self, base: &'a Base) -> impl Iterator<Item = &'a Path> {
        base.ignored().filter(|path| {
            let is_environment = |(mark, _): (&str, _)| {
                base.start_of_ignored(&path.join(mark), 1).is_ok_and(|it| it.is_some())
            };
            self.never_stale.matching(path).is_none()
                && !facts(|it| it.environments).any(is_environment)
        })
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
        let workspace = self.factory.clean_with_home(base, patch, self.imports(base)).await?;
        workspace.prepare_services().await?;
        if !patch.is_empty() {
            let stale = self.output_in(base).map(|it| it.to_string_lossy().into_owned());
            let words = ["rm", "-rf", "--"].map(String::from).into_iter().chain(stale);
            workspace.sandbox().run(Command::argv(Vec::from_iter(words))).await?;
        }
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
