//! The only place where settings become a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::settings::{SandboxSettings, Settings};
use donegate_core::snapshot::Snapshot;
use donegate_host::environment::Environment;
use donegate_host::isolation;
use donegate_host::network::{Egress, Observer};
use donegate_host::secrets::{Secrets, store_secrets};
use donegate_sandbox::{Host, Limits, Sandbox, Spec};

use super::floor::Floor;
use super::look::Sides;
use super::restore::{self, Unmarked};
use super::watch::Watch;
use super::{Workspace, WorkspaceScratch, blocking, shelf};
use crate::capture::mount_point;
use crate::error::{Result, WorkspaceError};
use crate::layers::HOME;
use crate::store::{Store, Tenancy};
use crate::{Base, Change, ChangeSet, WorkspaceStore, paths};

/// Mounts only refuse early, and each one slows the start.
const MAX_READ_ONLY_MOUNTS: usize = 64;

/// Opens the sandboxes of one run.
#[derive(Clone)]
pub struct WorkspaceFactory(pub(super) Arc<Terms>);

pub(super) struct Terms {
    store: Arc<Store>,
    owner: String,
    pub(super) policy: PathPolicy,
    pub(super) limits: Limits,
    host: Host,
    shown: Vec<PathBuf>,
    masked: Vec<PathBuf>,
    pub(super) env: BTreeMap<OsString, OsString>,
    pub(super) secrets: Secrets,
    agent_egress: Option<Egress>,
    pub(super) tests_egress: Option<Egress>,
    pub(super) setup_egress: Option<Egress>,
    witness: Arc<OnceLock<Observer>>,
    /// A plain copy even where the machine allows an overlay.
    as_copy: bool,
    _stay: Stay,
}

/// While it lasts, the process counts as working for the owner.
struct Stay(Arc<Store>, String);

impl Stay {
    fn begin(store: &Arc<Store>, owner: &str) -> Self {
        store.arrive(owner);
        Self(store.clone(), owner.into())
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.0.depart(&self.1);
    }
}

impl WorkspaceStore {
    /// `masked` names host paths that no sandbox may show. Give [`WorkspaceStore::capture`] the same.
    pub fn factory(
        &self,
        owner: &str,
        settings: &Settings,
        env: &Environment,
        masked: Vec<PathBuf>,
    ) -> Result<WorkspaceFactory> {
        self.store.owner_folder(owner)?;
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let state = [self.store.home.as_path()].into_iter().chain(self.store.blobs.folders());
        let is_passed = |name: &&str| settings.sandbox.pass_env.iter().any(|passed| passed == name);
        if let Some(name) = store_secrets(env).find(is_passed) {
            return Err(WorkspaceError::StoreSecret(name.into()));
        }
        let source = mount_point(settings).unwrap_or_else(|| real(&settings.repo));
        let masked = masked.iter().map(PathBuf::as_path).chain(state).map(real).collect();
        let SandboxSettings { processes, memory, disk, output, .. } = settings.sandbox;
        let mut host = isolation::host(&settings.sandbox, env, &source)?;
        settings.programs().iter().for_each(|program| host.show_script(program));
        let witness = Arc::default();
        let egress = |setting, lists: &[&Vec<String>]| {
            Egress::new(setting, lists.iter().copied().flatten(), env, Arc::clone(&witness))
        };
        let (agent, verify) = (&settings.policy.network, &settings.verify);
        let for_setup = [agent, &verify.network, &verify.setup_network];
        Ok(WorkspaceFactory(Arc::new(Terms {
            store: self.store.clone(),
            owner: owner.into(),
            policy: PathPolicy::new(&settings.policy)?,
            limits: Limits { processes, memory: memory.0, disk: disk.0, output: output.0 },
            host,
            shown: settings.sandbox.read_only.clone(),
            masked,
            env: variables(&settings.sandbox, env),
            secrets: Secrets::of(settings, env),
            agent_egress: egress("policy.network", &[agent])?,
            tests_egress: egress("verify.network", &[&verify.network])?,
            setup_egress: egress("verify.setup_network", &for_setup)?,
            witness,
            as_copy: false,
            _stay: Stay::begin(&self.store, owner),
        })))
    }
}

fn variables(settings: &SandboxSettings, host: &Environment) -> BTreeMap<OsString, OsString> {
    let passed = settings.pass_env.iter().map(OsString::from);
    let passed = passed.filter_map(|name| Some((name.clone(), host.get(&name)?.clone())));
    passed.chain(settings.env.iter().map(|(name, value)| (name.into(), value.into()))).collect()
}

/// What a room is to hold besides its base.
enum Start {
    Agent { shelf: Option<Digest>, from: Option<Snapshot> },
    Clean(ChangeSet),
}

/// A room whose sandbox has yet to start.
struct Furnished {
    scratch: WorkspaceScratch,
    floor: Floor,
    held: Sides<ChangeSet>,
    unmarked: Unmarked,
    spec: Spec,
}

impl WorkspaceFactory {
    /// A room under the run's policy, as the snapshot `from` left it. With a `shelf`, the ignored
    /// files and the home folder are back too.
    pub async fn for_agent(
        &self,
        base: &Base,
        shelf: Option<Digest>,
        from: Option<&Snapshot>,
    ) -> Result<Workspace> {
        let start = Start::Agent { shelf, from: from.copied() };
        self.open(base, start, self.0.agent_egress.as_ref()).await
    }

    /// A room with the base, the tree, and nothing else that an agent wrote. Policy is not applied.
    pub async fn clean(&self, base: &Base, tree: &ChangeSet) -> Result<Workspace> {
        self.open(base, Start::Clean(tree.clone()), self.0.tests_egress.as_ref()).await
    }

    /// Has `witness` told of every connection out of these rooms. Only the first one counts.
    pub fn witnessed_by(self, witness: Observer) -> Self {
        self.0.witness.get_or_init(|| witness);
        self
    }

    /// Lets `program` in as if a setting named it. Call it before any room is opened.
    pub fn running(mut self, program: &str) -> Self {
        Arc::get_mut(&mut self.0).into_iter().for_each(|terms| terms.host.show_script(program));
        self
    }

    /// How to bring in the user's own scripts that these lines name, if they name any.
    pub fn advice_on_scripts<'a>(&self, lines: impl Iterator<Item = &'a str>) -> Option<String> {
        isolation::advice_on_scripts(&self.0.host, &self.0.shown, lines)
    }

    /// A text that changes when a toolchain does.
    pub fn toolchain(&self) -> String {
        self.0.host.fingerprint()
    }

    /// The digest of the image, if these rooms are containers.
    pub fn image_id(&self) -> Option<String> {
        self.0.host.image_id().map(Into::into)
    }

    #[cfg(test)]
    pub(crate) fn with_copies(mut self, as_copy: bool) -> Self {
        Arc::get_mut(&mut self.0).unwrap().as_copy = as_copy;
        self
    }

    async fn open(&self, base: &Base, start: Start, egress: Option<&Egress>) -> Result<Workspace> {
        let (terms, base) = (self.0.clone(), base.clone());
        let Furnished { scratch, floor, held, unmarked, mut spec } =
            blocking(move || terms.furnish(&base, start)).await?;
        if let Some(egress) = egress {
            let variables =
                egress.variables().into_iter().map(|(name, value)| (name.into(), value.into()));
            spec.env = variables.chain(spec.env).collect();
        }
        let read_only = spec.read_only.clone();
        // The set-up's list holds both of the others, and they all name the same files.
        spec.shown.extend(self.0.setup_egress.iter().flat_map(|egress| egress.shown.clone()));
        let sandbox = if self.0.as_copy {
            Sandbox::start_on_copy(spec).await?
        } else {
            Sandbox::start(spec).await?
        };
        let _egress = match egress {
            Some(egress) => egress.serve(&sandbox).await?,
            None => Vec::new(),
        };
        let floor = Arc::new(floor);
        let (view, watched) = (sandbox.view(), floor.clone());
        let watch = blocking(move || {
            unmarked.remove_from(&view)?;
            Watch::new(watched, view, held)
        });
        let watch = Arc::new(watch.await?.into());
        Ok(Workspace { sandbox, _egress, scratch, terms: self.0.clone(), floor, watch, read_only })
    }
}

impl Terms {
    pub(super) fn enter(&self) -> Result<Tenancy<'_>> {
        self.store.enter(&self.owner)
    }

    fn furnish(&self, base: &Base, start: Start) -> Result<Furnished> {
        let tenancy = self.enter()?;
        let floor = Floor::pinned(&tenancy, base)?;
        self.check_hidden(&floor)?;
        let scratch = WorkspaceScratch(tenancy.scratch()?.keep());
        let (held, shelf, read_only) = match start {
            Start::Clean(files) => (Sides { files, git: ChangeSet::default() }, None, Vec::new()),
            Start::Agent { shelf, from } => {
                let held = self.load(from)?;
                let read_only = self.read_only(base, &held.files);
                (held, shelf, read_only)
            }
        };
        held.files.check_paths()?;
        let unpack = |shelf| shelf::unpack(&tenancy, &floor, shelf, &scratch.0);
        let gone = shelf.map_or(Ok(None), unpack)?;
        if let Some(home) = floor.home().filter(|_| gone.is_none()) {
            shelf::copy(&home, &scratch.0.join(HOME))?;
        }
        let unmarked = restore::restore(&floor, &scratch.0, &held, &gone.unwrap_or_default())?;
        let spec = Spec {
            limits: self.limits,
            read_only,
            shown: self.shown.clone(),
            masked: self.masked.clone(),
            env: self.env.clone(),
            ..Spec::new(self.host.clone(), base.source().into(), floor.lower(), scratch.0.clone())
        };
        Ok(Furnished { scratch, floor, held, unmarked, spec })
    }

    fn load(&self, from: Option<Snapshot>) -> Result<Sides<ChangeSet>> {
        let load = |list: Option<Digest>| {
            list.map_or_else(
                || Ok(ChangeSet::default()),
                |list| ChangeSet::load(&self.store.blobs, list),
            )
        };
        let git = load(from.and_then(|from| from.git))?;
        if let Some((path, _)) = git.changes().find(|(path, _)| !paths::stays_inside(path)) {
            return Err(WorkspaceError::ForbiddenPath(path.into()));
        }
        Ok(Sides { files: load(from.map(|from| from.tree))?, git })
    }

    /// Hiding is done when a base is made, so one made under other settings may show too much.
    fn check_hidden(&self, floor: &Floor) -> Result<()> {
        let (base, hidden) = (&floor.base, &floor.base.record().hidden);
        let masked = self.masked.iter().filter_map(|path| path.strip_prefix(base.source()).ok());
        let mut masked = masked.filter(|path| floor.contents.stat(path).is_some());
        let by_policy = || {
            let all = base.files().chain(base.ignored());
            let mut all = all.take_while(|_| !hidden.has_globs(self.policy.hidden()));
            all.find(|path| self.policy.is_hidden(path))
        };
        match masked.find(|path| !hidden.covers(path)).or_else(by_policy) {
            Some(path) => Err(WorkspaceError::Exposed(path.into())),
            None => Ok(()),
        }
    }

    fn read_only(&self, base: &Base, tree: &ChangeSet) -> Vec<PathBuf> {
        let laid = base.record().laid();
        let roots =
            self.policy.read_only_roots(laid.keys().map(PathBuf::as_path).chain(base.ignored()));
        // A mount would follow a link, and would keep a restored change from being undone.
        let is_plain = |root: &&Path| {
            !matches!(laid.get(*root), Some(Change::Link { .. }))
                && !tree.0.has_under(root)
                && paths::parents(root).all(|parent| tree.get(parent).is_none())
        };
        roots.into_iter().filter(is_plain).take(MAX_READ_ONLY_MOUNTS).map(Into::into).collect()
    }
}
