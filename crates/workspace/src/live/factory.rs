//! The only place where settings become a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::settings::{SandboxSettings, Settings};
use donegate_core::snapshot::Snapshot;
use donegate_ecosystems::Service;
use donegate_host::environment::Environment;
use donegate_host::isolation;
use donegate_host::network::{Egress, Observer};
use donegate_host::secrets::{Secrets, store_secrets};
use donegate_sandbox::{Command, Host, Limits, Sandbox, Spec};

use super::lower::Lower;
use super::restore::Unmarked;
use super::scan::WithGit;
use super::services::command_of;
use super::tracker::Tracker;
use super::{Workspace, WorkspaceScratch, blocking, restore, shelf};
use crate::disk::paths;
use crate::error::{OpenError, PathError, StorageError};
use crate::git::mount_point;
use crate::store::{HOME, LocalStore, Session, WorkspaceStore};
use crate::{Base, Change, ChangeSet};

type Result<T, E = OpenError> = std::result::Result<T, E>;

/// A read-only mount only gives an earlier refusal, and each one slows the start.
const MAX_READ_ONLY_MOUNTS: usize = 64;

/// Opens the sandboxes of one run.
#[derive(Clone)]
pub struct WorkspaceFactory(pub(super) Arc<Config>);

pub(super) struct Config {
    store: Arc<LocalStore>,
    owner: String,
    pub(super) policy: PathPolicy,
    pub(super) limits: Limits,
    host: Host,
    shown: Vec<PathBuf>,
    masked: Vec<PathBuf>,
    pub(super) env: BTreeMap<OsString, OsString>,
    pub(super) secrets: Secrets,
    pub(super) services: Vec<Service>,
    pub(super) build: Option<Command>,
    agent_egress: Option<Egress>,
    pub(super) tests_egress: Option<Egress>,
    pub(super) setup_egress: Option<Egress>,
    witness: Arc<OnceLock<Observer>>,
    /// Uses a plain copy even where the machine supports an overlay.
    as_copy: bool,
}

impl Drop for Config {
    fn drop(&mut self) {
        self.store.unregister(&self.owner);
    }
}

impl WorkspaceStore {
    /// `masked` names host paths that no sandbox may show. Hide the same ones at capture.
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
            return Err(OpenError::StoreSecret(name.into()));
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
        let services = Service::all(settings);
        // Where two set one variable, the first service keeps it.
        let of_services = services.iter().rev().flat_map(|it| it.variables.clone());
        let of_services = of_services.map(|(name, value)| (name.into(), value.into()));
        let config = Config {
            store: self.store.clone(),
            owner: owner.into(),
            policy: PathPolicy::new(&settings.policy)?,
            limits: Limits { processes, memory: memory.0, disk: disk.0, output: output.0 },
            host,
            shown: settings.sandbox.read_only.clone(),
            masked,
            env: of_services.chain(variables(&settings.sandbox, env)).collect(),
            services,
            build: verify.build.as_ref().map(|it| command_of(it).timeout(verify.timeout)),
            secrets: Secrets::of(settings, env),
            agent_egress: egress("policy.network", &[agent])?,
            tests_egress: egress("verify.network", &[&verify.network])?,
            setup_egress: egress("verify.setup_network", &for_setup)?,
            witness,
            as_copy: false,
        };
        self.store.register(owner);
        Ok(WorkspaceFactory(Arc::new(config)))
    }
}

fn variables(settings: &SandboxSettings, host: &Environment) -> BTreeMap<OsString, OsString> {
    let passed = settings.pass_env.iter().map(OsString::from);
    let passed = passed.filter_map(|name| Some((name.clone(), host.get(&name)?.clone())));
    passed.chain(settings.env.iter().map(|(name, value)| (name.into(), value.into()))).collect()
}

/// What a new workspace holds besides its base.
enum Start {
    Agent { shelf: Option<Digest>, from: Option<Snapshot> },
    Clean { files: ChangeSet, home_of: Option<Base> },
}

/// A workspace whose files are in place, and whose sandbox has yet to start.
struct Populated {
    scratch: WorkspaceScratch,
    lower: Lower,
    held: WithGit<ChangeSet>,
    unmarked: Unmarked,
    spec: Spec,
}

impl WorkspaceFactory {
    /// A workspace under the run's policy, restored to the snapshot `from`. A `shelf` also restores
    /// the ignored files and the home folder.
    pub async fn for_agent(
        &self,
        base: &Base,
        shelf: Option<Digest>,
        from: Option<&Snapshot>,
    ) -> Result<Workspace> {
        let start = Start::Agent { shelf, from: from.copied() };
        self.open(base, start, self.0.agent_egress.as_ref()).await
    }

    /// A clean room: the base, `changes`, and nothing else that an agent wrote. No policy applies.
    pub async fn clean(&self, base: &Base, changes: &ChangeSet) -> Result<Workspace> {
        self.clean_with_home(base, changes, None).await
    }

    /// As [`clean`](Self::clean). Unless `base` has a home folder, it gets that of `home_of`.
    pub async fn clean_with_home(
        &self,
        base: &Base,
        changes: &ChangeSet,
        home_of: Option<Base>,
    ) -> Result<Workspace> {
        let start = Start::Clean { files: changes.clone(), home_of };
        self.open(base, start, self.0.tests_egress.as_ref()).await
    }

    /// Reports every outgoing connection to `witness`. Only the first witness is kept.
    pub fn witnessed_by(self, witness: Observer) -> Self {
        self.0.witness.get_or_init(|| witness);
        self
    }

    /// Makes `program` visible as if a setting named it. Call it before opening a workspace.
    pub fn running(mut self, program: &str) -> Self {
        Arc::get_mut(&mut self.0).into_iter().for_each(|config| config.host.show_script(program));
        self
    }

    /// Advice on making visible any of the user's own scripts that these lines name.
    pub fn advice_on_scripts<'a>(&self, lines: impl Iterator<Item = &'a str>) -> Option<String> {
        isolation::advice_on_scripts(&self.0.host, &self.0.shown, lines)
    }

    /// A fingerprint that changes when a toolchain does.
    pub fn toolchain(&self) -> String {
        self.0.host.fingerprint()
    }

    /// Whether a base gains from [`Workspace::prepare_services`].
    pub fn has_service_presets(&self) -> bool {
        self.0.services.iter().any(|service| service.prepare.is_some())
    }

    pub fn image_id(&self) -> Option<String> {
        self.0.host.image_id().map(Into::into)
    }

    #[cfg(test)]
    pub(crate) fn with_copies(mut self, as_copy: bool) -> Self {
        Arc::get_mut(&mut self.0).unwrap().as_copy = as_copy;
        self
    }

    async fn open(&self, base: &Base, start: Start, egress: Option<&Egress>) -> Result<Workspace> {
        let (config, base) = (self.0.clone(), base.clone());
        let Populated { scratch, lower, held, unmarked, mut spec } =
            blocking(move || config.populate(&base, start)).await?;
        if let Some(egress) = egress {
            let variables = egress.variables().into_iter();
            spec.env = variables.map(|(k, v)| (k.into(), v.into())).chain(spec.env).collect();
        }
        let read_only = spec.read_only.clone();
        // The set-up's allow-list includes the other two, so its files cover theirs.
        spec.shown.extend(self.0.setup_egress.iter().flat_map(|egress| egress.shown.clone()));
        let sandbox = match self.0.as_copy {
            true => Sandbox::start_on_copy(spec).await?,
            false => Sandbox::start(spec).await?,
        };
        let _egress = match egress {
            Some(egress) => egress.serve(&sandbox).await?,
            None => Vec::new(),
        };
        let lower = Arc::new(lower);
        let (view, tracked) = (sandbox.view(), lower.clone());
        let tracker = blocking(move || {
            unmarked.remove_from(&view)?;
            Tracker::new(tracked, view, held)
        });
        let (tracker, config) = (Arc::new(tracker.await?.into()), self.0.clone());
        Ok(Workspace {
            sandbox,
            _egress,
            scratch,
            config,
            lower,
            tracker,
            read_only,
            services: Default::default(),
        })
    }
}

impl Config {
    pub(super) fn session(&self) -> Result<Session<'_>, StorageError> {
        self.store.session(&self.owner)
    }

    fn populate(&self, base: &Base, start: Start) -> Result<Populated> {
        let session = self.session()?;
        let lower = Lower::pinned(&session, base)?;
        self.check_hidden(&lower)?;
        let scratch = WorkspaceScratch(session.scratch()?.keep());
        let mut home = lower.home();
        let (held, shelf, read_only) = match start {
            Start::Clean { files, home_of } => {
                if let Some(other) = home_of.filter(|_| home.is_none()) {
                    home = Lower::pinned(&session, &other)?.home();
                }
                (WithGit { files, git: ChangeSet::default() }, None, Vec::new())
            }
            Start::Agent { shelf, from } => {
                let held = self.load(from)?;
                let read_only = self.read_only(base, &held.files);
                (held, shelf, read_only)
            }
        };
        held.files.check_paths()?;
        let unpack = |shelf| shelf::unpack(&session, &lower, shelf, &scratch.0);
        let gone = shelf.map_or(Ok(None), unpack)?;
        if let Some(home) = home.filter(|_| gone.is_none()) {
            shelf::copy(&home, &scratch.0.join(HOME))?;
        }
        let unmarked = restore::restore(&lower, &scratch.0, &held, &gone.unwrap_or_default())?;
        let spec = Spec {
            limits: self.limits,
            read_only,
            cache_layers: lower.cache_layers(),
            around: lower.around(),
            shown: self.shown.clone(),
            masked: self.masked.clone(),
            env: self.env.clone(),
            ..Spec::new(self.host.clone(), base.source().into(), lower.layers(), scratch.0.clone())
        };
        Ok(Populated { scratch, lower, held, unmarked, spec })
    }

    fn load(&self, from: Option<Snapshot>) -> Result<WithGit<ChangeSet>> {
        let load = |list: Option<Digest>| match list {
            Some(list) => ChangeSet::load(&self.store.blobs, list),
            None => Ok(ChangeSet::default()),
        };
        let git = load(from.and_then(|from| from.git))?;
        if let Some((path, _)) = git.changes().find(|(path, _)| !paths::stays_inside(path)) {
            return Err(PathError::Forbidden(path.into()).into());
        }
        Ok(WithGit { files: load(from.map(|from| from.tree))?, git })
    }

    /// Paths are hidden at capture, so a base made under other settings may show too much.
    fn check_hidden(&self, lower: &Lower) -> Result<()> {
        if let Some(path) = self.masked.iter().find(|path| lower.has_around(path)) {
            return Err(OpenError::Exposed(path.clone()));
        }
        let (base, hidden) = (&lower.base, &lower.base.record().hidden);
        let masked = self.masked.iter().filter_map(|path| path.strip_prefix(base.source()).ok());
        let mut masked = masked.filter(|path| lower.contents.stat(path).is_some());
        let by_policy = || {
            let all = base.files().chain(base.ignored());
            let mut all = all.take_while(|_| !hidden.has_globs(self.policy.hidden()));
            all.find(|path| self.policy.is_hidden(path))
        };
        match masked.find(|path| !hidden.covers(path)).or_else(by_policy) {
            Some(path) => Err(OpenError::Exposed(path.into())),
            None => Ok(()),
        }
    }

    fn read_only(&self, base: &Base, changes: &ChangeSet) -> Vec<PathBuf> {
        // Git must be able to write any path to visit a commit or to stash the user's edits.
        if base.committed().is_some() {
            return Vec::new();
        }
        let initial = base.record().initial();
        let roots =
            self.policy.read_only_roots(initial.keys().map(PathBuf::as_path).chain(base.ignored()));
        // A mount would follow a symlink, and would keep a restored change from being undone.
        let is_plain = |root: &&Path| {
            !matches!(initial.get(*root), Some(Change::Link { .. }))
                && !changes.0.has_under(root)
                && paths::parents(root).all(|parent| changes.get(parent).is_none())
        };
        roots.into_iter().filter(is_plain).take(MAX_READ_ONLY_MOUNTS).map(Into::into).collect()
    }
}
