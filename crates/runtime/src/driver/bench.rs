//! What the effects of one run share while one process drives it.

use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::run::{Input, Record, State};
use donegate_core::settings::Settings;
use donegate_core::snapshot::Snapshot;
use donegate_core::verdict::{Baseline, Progress, Verification};
use donegate_host::credentials::Credentials;
use donegate_host::reporter::Reporter;
use donegate_host::secrets::Secrets;
use donegate_model::mcp::Servers;
use donegate_store::blobs::Blobs;
use donegate_verify::Verifier;
use donegate_workspace::{Base, ChangeSet, OpenError, WorkspaceFactory};
use tokio::sync::{Mutex, OnceCell};

use super::provider::Provider;
use super::{Desk, Options, Update};
use crate::runs::{Result, RunError, Runs, blocking};
use crate::survey::OwnSkills;

pub(crate) struct Bench {
    pub(crate) id: String,
    pub(crate) runs: Runs,
    pub(crate) settings: Settings,
    pub(crate) options: Options,
    pub(crate) secrets: Secrets,
    pub(crate) skills: OwnSkills,
    pub(crate) credentials: Credentials,
    pub(crate) verifier: Verifier,
    pub(super) provider: Provider,
    factory: WorkspaceFactory,
    pub(super) reporter: Reporter,
    servers: OnceCell<Servers>,
    /// The last base that was asked for, and what stands for it.
    base: Mutex<Option<(Digest, Base)>>,
    desk: Mutex<Option<Arc<Desk>>>,
}

/// What an effect knows of the state in which it started.
#[derive(Clone)]
pub(crate) struct Facts {
    pub(crate) base: Digest,
    pub(crate) shelf: Option<Digest>,
    pub(crate) snapshot: Snapshot,
    pub(crate) ignored_files: Vec<String>,
    pub(crate) baseline: Option<Arc<Baseline>>,
    pub(crate) approved_tests: Vec<String>,
}

impl Facts {
    /// `None` until the base has been captured.
    pub(crate) fn of(state: &State) -> Option<Self> {
        Some(Self {
            base: state.files.base?,
            shelf: state.files.shelf,
            snapshot: state.files.snapshot?,
            ignored_files: state.files.ignored.clone(),
            baseline: state.harness.baseline.clone(),
            approved_tests: state.agent.approved_tests.clone(),
        })
    }

    pub(crate) fn baseline(&self) -> Result<&Baseline> {
        self.baseline.as_deref().ok_or_else(|| RunError::lacks("baseline"))
    }
}

impl Bench {
    pub(super) fn new(
        runs: &Runs,
        state: &State,
        settings: &Settings,
        options: Options,
        reporter: Reporter,
    ) -> Result<Self> {
        let secrets = Secrets::of(settings, &runs.env);
        let credentials = Credentials::new(settings, &runs.env, &secrets);
        // A run that only has to stop needs no model, and so no key.
        let provider = match &options.script {
            Some(script) => Provider::Scripted(script.clone()),
            None if state.is_stopping() => Provider::default(),
            // Nor does one that only has to be delivered, unless a message comes meanwhile.
            None if state.is_deliverable() => {
                Provider::connect(settings, &credentials).unwrap_or_default()
            }
            None => Provider::connect(settings, &credentials)?,
        };
        // The image's name may have moved on since the baseline.
        let mut pinned = settings.clone();
        pinned.sandbox.image = state.image_id().map(Into::into).or(pinned.sandbox.image);
        let factory =
            runs.workspaces.factory(&state.id, &pinned, &runs.env, Verifier::masked(settings))?;
        let factory = factory.witnessed_by(reporter.clone().observer());
        let local = runs.workspaces.localise(&state.id, settings)?;
        Ok(Self {
            id: state.id.clone(),
            verifier: Verifier::new(&runs.workspaces, factory.clone(), &local, &runs.home)?,
            skills: OwnSkills::read(if state.is_stopping() { &[] } else { &local.agent.skills })?,
            runs: runs.clone(),
            // A capture must leave the hidden tests out by the path that they have in the source.
            settings: Settings { verify: settings.verify.clone(), ..local },
            options,
            secrets,
            credentials,
            provider,
            factory,
            reporter,
            servers: OnceCell::new(),
            base: Mutex::default(),
            desk: Mutex::default(),
        })
    }

    pub(crate) fn blobs(&self) -> &Blobs {
        self.runs.workspaces.blobs()
    }

    pub(crate) fn show(&self, update: Update) {
        if let Some(watcher) = &self.options.watcher {
            watcher(update);
        }
    }

    pub(crate) fn show_progress(&self, progress: Progress) {
        self.show(Update::Verifying(progress));
    }

    /// Logs something in the middle of an effect, and gives what followed from it.
    pub(crate) async fn report(&self, input: Input) -> Result<Vec<Record>> {
        self.reporter.report(input).await.map_err(|ended| RunError::Agent(ended.to_string()))
    }

    /// The base, ready for rooms. One that `gc` has freed is built again, its set-up too.
    pub(crate) async fn base(&self, id: Digest) -> Result<Base> {
        let mut known = self.base.lock().await;
        if let Some((_, base)) = known.as_ref().filter(|(known, _)| *known == id) {
            return Ok(base.clone());
        }
        let (workspaces, owner) = (self.runs.workspaces.clone(), self.id.clone());
        let settings = self.settings.clone();
        let revive = move || workspaces.revive_for(&owner, &workspaces.open(id)?, &settings);
        let mut base = blocking(revive).await?;
        if base.id() != id && self.settings.verify.setup.is_some() {
            base = self.verifier.baseline(&base, &|it| self.show_progress(it)).await?.0;
        }
        Ok(known.insert((id, base)).1.clone())
    }

    pub(super) async fn remember(&self, base: Base) {
        *self.base.lock().await = Some((base.id(), base));
    }

    pub(crate) fn tree(&self, facts: &Facts) -> Result<ChangeSet> {
        Ok(ChangeSet::load(self.blobs(), facts.snapshot.tree)?)
    }

    pub(crate) async fn verify(&self, facts: &Facts) -> Result<Box<Verification>> {
        let (base, mut tree) = (self.base(facts.base).await?, self.tree(facts)?);
        if let Some(policy) = self.settings.loop_rules().judged_under {
            let policy = PathPolicy::new(policy).map_err(OpenError::from)?;
            let paths = Vec::from_iter(tree.changes().map(|(path, _)| path.to_owned()));
            let outside = paths.iter().filter(|path| policy.may_change(path).is_err());
            outside.for_each(|path| tree.revert(path));
        }
        let (baseline, approved) = (facts.baseline()?, &facts.approved_tests);
        let progress = |it| self.show_progress(it);
        Ok(Box::new(self.verifier.verify(&base, baseline, &tree, approved, &progress).await?))
    }

    /// The agent's sandbox. It starts at first use, on the last saved tree.
    pub(crate) async fn desk(&self, facts: &Facts) -> Result<Arc<Desk>> {
        let mut desk = self.desk.lock().await;
        if let Some(desk) = &*desk {
            return Ok(desk.clone());
        }
        let base = self.base(facts.base).await?;
        let workspace = self.factory.for_agent(&base, facts.shelf, Some(&facts.snapshot)).await?;
        for (path, file) in self.skills.files() {
            let failed = |error| RunError::Agent(format!("cannot write its skills: {error}"));
            workspace.sandbox().write(&path, &file.content).await.map_err(failed)?;
            workspace.sandbox().set_executable(&path, file.executable).await.map_err(failed)?;
        }
        Ok(desk.insert(Arc::new(Desk::new(workspace, &self.settings).await?)).clone())
    }

    pub(super) async fn desk_in_use(&self) -> Option<Arc<Desk>> {
        self.desk.lock().await.clone()
    }

    pub(super) async fn drop_desk(&self) {
        self.desk.lock().await.take();
    }

    pub(crate) async fn servers(&self) -> Result<&Servers> {
        let connect =
            async || Ok(Servers::with_credentials(&self.settings, &self.credentials).await?);
        self.servers.get_or_try_init(connect).await
    }

    pub(super) async fn close(self: Arc<Self>, finished: bool) {
        let (workspaces, owner) = (self.runs.workspaces.clone(), self.id.clone());
        self.drop_desk().await;
        if let Some(servers) = Arc::into_inner(self).and_then(|bench| bench.servers.into_inner()) {
            servers.close().await;
        }
        if finished {
            // The run is safe in the log, and `gc` frees whatever this leaves.
            let _ = blocking(move || workspaces.release(&owner)).await;
        }
    }
}
