//! The runs in one state folder: starting, resuming and reading them.

mod accept;
pub mod batch;
mod build;
mod candidates;
mod check;
mod copy;
mod deliver;
mod export;
mod fork;
mod judging;
mod landing;
mod queue;
mod read;
mod recheck;
mod replay;
mod steer;
mod upkeep;

use std::path::{Path, PathBuf};

use donegate_core::run::{Input, RunResult, State, Status, Worker};
use donegate_core::settings::Settings;
use donegate_host::credentials::Credentials;
use donegate_host::environment::Environment;
use donegate_host::secrets::Secrets;
use donegate_store::blobs::Blobs;
use donegate_store::database::OnFullDisk;
use donegate_store::{Log, Store, StoreError};
use donegate_workspace::{WorkspaceStore, cache_size};

use crate::delivery;
use crate::driver::{Driver, Options, require_program};
pub use crate::error::{Result, RunError};
pub use crate::execution::ExecutionError;
use crate::execution::{RunConfig, blocking};
use crate::settings::{self, Flag};
pub use build::harness_version;
pub use check::Subject;
pub use copy::Copied;
pub use export::write_evidence;
pub use landing::{ApplyRequest, Landed, NotLanded, SentChange};
pub use queue::{Authorization, Dispatch};
pub use steer::Steered;
pub use upkeep::Emptied;

#[derive(Clone)]
pub struct Runs {
    pub home: PathBuf,
    pub env: Environment,
    pub store: Store,
    pub workspaces: WorkspaceStore,
}

impl Runs {
    pub async fn open(home: &Path, env: Environment) -> Result<Self> {
        Self::open_or(home, env, OnFullDisk::Fail).await
    }

    async fn open_or(home: &Path, env: Environment, full: OnFullDisk) -> Result<Self> {
        cache_size(&env).map_err(RunError::WrongCall)?;
        // First, so that no table is made in a database that has no object store beside it.
        let blobs = Blobs::shared(home, &env)?;
        let store = Store::open_or(home, &env, full).await?;
        let blobs = blobs.map_or_else(|| Blobs::open(home.join("blobs")), Ok)?;
        let workspaces = WorkspaceStore::new(home, blobs).for_user(&env);
        Ok(Self { home: home.into(), env, store, workspaces })
    }

    /// Drives a new run until it finishes or has to wait.
    pub async fn start(&self, mut settings: Settings, options: Options) -> Result<RunResult> {
        let worker = match (&options.agent, settings.agent.is_outside()) {
            (Some(_), _) => Worker::Program,
            (None, true) => Worker::Command,
            (None, false) => Worker::BuiltIn,
        };
        settings.review_criteria();
        if worker == Worker::Program {
            keep_only_the_reviewer(&mut settings);
            settings::require_goal(&settings)?;
            settings::require_test_command(&settings)?;
        } else {
            settings::ready_to_run(&settings)?;
            require_program(&settings, &self.env)?;
        }
        settings::require_folders(&settings, &self.env)?;
        let log = self.store.begin_as(options.id.clone())?;
        let ready = Box::pin(delivery::check_ready(self.config(&log.state().id, &settings)));
        options.cancel.run_until_cancelled(ready).await.ok_or(RunError::Interrupted)??;
        if self.workspaces.blobs().is_shared() {
            let carried = self.carry(&log.state().id, &settings);
            options.cancel.run_until_cancelled(carried).await.ok_or(RunError::Interrupted)??;
        }
        // Another process may be starting a run under an id that the caller chose.
        let own_id = options.id.is_none().then(|| log.state().id.clone());
        let driver = self.driver(log, &settings, options).inspect_err(|_| {
            own_id.iter().for_each(|id| drop(self.workspaces.drop_inputs(id)));
        })?;
        driver.drive(vec![start(worker, settings)]).await
    }

    /// Resumes a run. A finished one stays finished, unless it ended in an error, has a follow-up
    /// that was never begun, or ran out of a budget and `flags` change its settings.
    pub async fn resume(&self, id: &str, flags: &[Flag], options: Options) -> Result<RunResult> {
        let log = self.store.claim(id).await?;
        match reopens(log.state(), flags) {
            true => self.take_up(log, flags, options).await,
            false => Ok(log.close().await.result()),
        }
    }

    /// Resumes a run whose log this process has claimed, finished or not.
    pub async fn take_up(&self, log: Log, flags: &[Flag], options: Options) -> Result<RunResult> {
        let amended = self.amend(log.state(), flags, &options)?;
        let settings = amended.clone().unwrap_or_else(|| (*log.state().settings).clone());
        let driver = self.driver(log, &settings, options)?;
        driver.drive(vec![Input::Resume { settings: amended.map(Box::new) }]).await
    }

    fn driver(&self, log: Log, settings: &Settings, options: Options) -> Result<Driver> {
        let config = self.config(&log.state().id, settings);
        Driver::new(self.store.clone(), log, config, options)
    }

    fn config(&self, id: &str, settings: &Settings) -> RunConfig {
        let Self { home, env, store, workspaces } = self.clone();
        let (id, settings) = (id.to_owned(), settings.clone());
        let secrets = Secrets::of(&settings, &env);
        let credentials = Credentials::new(&settings, &env, &secrets);
        let has_shared_database = store.database().is_shared();
        RunConfig { id, settings, home, env, workspaces, has_shared_database, secrets, credentials }
    }

    /// Uploads all that a new run needs from this machine, so that any worker can drive it.
    async fn carry(&self, id: &str, settings: &Settings) -> Result<()> {
        match self.store.length(id).await {
            Err(StoreError::UnknownRun(_)) => {}
            Err(error) => return Err(error.into()),
            Ok(_) => return Err(StoreError::Owned(id.into()).into()),
        }
        settings::require_source(settings, &self.env)?;
        let (workspaces, id, settings) = (self.workspaces.clone(), id.to_owned(), settings.clone());
        Ok(blocking(move || workspaces.carry(&id, &settings)).await??)
    }

    /// The run's settings with `flags` on top, if there are any and the run can go on that way.
    fn amend(&self, state: &State, flags: &[Flag], options: &Options) -> Result<Option<Settings>> {
        let needs_no_agent = state.is_stopping() || state.is_deliverable();
        if state.worker == Worker::Program && options.agent.is_none() && !needs_no_agent {
            let advice =
                "a Rust program brought this run's agent, so only that program can go on with it";
            return Err(RunError::WrongCall(advice.into()));
        }
        self.settings_with(state, flags)
    }

    /// Refuses `flags` that change a setting which is fixed once a run has begun, and a run whose
    /// isolation is less than is required today.
    pub fn settings_with(&self, state: &State, flags: &[Flag]) -> Result<Option<Settings>> {
        if flags.is_empty() {
            if !state.is_stopping() {
                settings::require_level(&state.settings, &self.env)?;
            }
            return Ok(None);
        }
        let amended = settings::amend(&state.settings, flags, &self.env)?;
        settings::require_level(&amended, &self.env)?;
        match state.fixed_key_changed_in(&amended) {
            Some(key) => Err(RunError::WrongCall(format!(
                "`{key}` cannot change once a run has begun. Start a new run"
            ))),
            None => Ok(Some(amended)),
        }
    }
}

fn reopens(state: &State, flags: &[Flag]) -> bool {
    state.stop_reason().is_none_or(|reason| {
        state.result().status == Status::Error
            || state.lifecycle.follow_up_due
            || (reason.is_budget() && !flags.is_empty())
    })
}

/// Clears the agent's settings, for a run that has no agent or a Rust program's own.
fn keep_only_the_reviewer(settings: &mut Settings) {
    settings.review.model = settings.reviewer().map(Into::into);
    settings.agent = Default::default();
}

fn start(worker: Worker, settings: Settings) -> Input {
    Input::Start { version: env!("CARGO_PKG_VERSION").into(), worker, settings: Box::new(settings) }
}
