//! A run's verifier, for use while no driver has the run.

use std::sync::Arc;

use donegate_core::run::State;
use donegate_core::settings::Settings;
use donegate_core::verdict::Progress;
use donegate_verify::Verifier;

use super::{Result, Runs};
use crate::driver::{Options, Update};
use crate::execution::RunFiles;
use crate::settings::require_level;

impl Runs {
    /// What it copies stays pinned for the run, until that is released.
    pub(super) fn files_to_judge(
        &self,
        state: &State,
        settings: &Settings,
        options: &Options,
    ) -> Result<RunFiles> {
        require_level(settings, &self.env)?;
        let (id, workspaces) = (&state.id, &self.workspaces);
        let mut pinned = settings.clone();
        pinned.sandbox.image = state.image_id().map(Into::into).or(pinned.sandbox.image);
        let factory = workspaces.factory(id, &pinned, &self.env, Verifier::masked(settings))?;
        let local = workspaces.localise(id, settings)?;
        let verifier = Verifier::new(workspaces, factory, &local, &self.home)?;
        let caller = options.clone();
        let progress = Box::new(move |it: Progress| caller.show(Update::Verifying(it)));
        let config = Arc::new(self.config(id, settings));
        Ok(RunFiles { config, verifier, progress, cached_base: Default::default() })
    }
}
