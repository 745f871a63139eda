//! The parts that perform one run's effects.

use std::sync::Arc;

use donegate_core::run::State;
use donegate_core::settings::Settings;
use donegate_host::reporter::Reporter;
use donegate_verify::Verifier;

use super::output::LiveOutput;
use super::provider::Provider;
use super::{Options, Update};
use crate::error::Result;
use crate::execution::{LazyWorkspace, RunConfig, RunFiles, blocking};
use crate::survey::UserSkills;
use crate::tools::Tools;

pub(super) struct Executor {
    pub config: Arc<RunConfig>,
    pub files: Arc<RunFiles>,
    pub workspace: Arc<LazyWorkspace>,
    pub tools: Arc<Tools>,
    pub provider: Provider,
    pub reporter: Reporter,
    pub options: Options,
    pub output: LiveOutput,
}

impl Executor {
    pub(super) fn new(
        config: RunConfig,
        state: &State,
        options: Options,
        reporter: Reporter,
    ) -> Result<Arc<Self>> {
        let RunConfig { id, settings, workspaces, credentials, .. } = &config;
        // A run that only has to stop needs no model, and so no key.
        let provider = match &options.script {
            Some(script) => Provider::Scripted(script.clone()),
            None if state.is_stopping() => Provider::NONE,
            // Nor does one that only has to be delivered, unless a message comes meanwhile.
            None if state.is_deliverable() => {
                Provider::connect(settings, credentials).unwrap_or(Provider::NONE)
            }
            None => Provider::connect(settings, credentials)?,
        };
        // The image's tag may point to another image than it did at the baseline.
        let mut pinned = settings.clone();
        pinned.sandbox.image = state.image_id().map(Into::into).or(pinned.sandbox.image);
        let factory = workspaces.factory(id, &pinned, &config.env, Verifier::masked(settings))?;
        let factory = factory.witnessed_by(reporter.clone().observer());
        let local = workspaces.localise(id, settings)?;
        let verifier = Verifier::new(workspaces, factory.clone(), &local, &config.home)?;
        let skills = UserSkills::read(if state.is_stopping() { &[] } else { &local.agent.skills })?;

        // A capture must leave the hidden tests out by the path that they have in the source.
        let settings = Settings { verify: settings.verify.clone(), ..local };
        let config = Arc::new(RunConfig { settings, ..config });
        let caller = options.clone();
        let progress = Box::new(move |it| caller.show(Update::Verifying(it)));
        let (cached_base, current) = Default::default();
        let files = Arc::new(RunFiles { config: config.clone(), verifier, progress, cached_base });
        let workspace = Arc::new(LazyWorkspace { files: files.clone(), factory, skills, current });
        let tools = Tools::new(workspace.clone());
        let output = LiveOutput::new(&config.home, &config.id);
        Ok(Arc::new(Self { config, files, workspace, tools, provider, reporter, options, output }))
    }

    pub(super) async fn close(self: Arc<Self>, finished: bool) {
        let (workspaces, owner) = (self.config.workspaces.clone(), self.config.id.clone());
        self.workspace.close().await;
        if let Some(tools) = Arc::into_inner(self).map(|executor| executor.tools) {
            tools.close().await;
        }
        if finished {
            // The run is safe in the log, and `gc` frees whatever this leaves.
            let _ = blocking(move || workspaces.release(&owner)).await;
        }
    }
}
