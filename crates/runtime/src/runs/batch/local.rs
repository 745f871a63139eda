//! A batch's runs in this process, on a shared base and baseline.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use donegate_store::StoreError;
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Backlog, Bases, Drivers, Task};
use crate::driver::{Options, Update, Watcher, require_program};
use crate::execution::blocking;
use crate::runs::{Result, RunError, Runs};
use crate::settings::{self, Flag};

pub struct LocalDrivers {
    runs: Runs,
    settings: Vec<Settings>,
    watchers: Vec<Watcher>,
    bases: BTreeMap<usize, Digest>,
    /// Keeps the bases from `gc` while tasks wait for their turn.
    owner: Option<String>,
    /// For each base and test command, a token that fires once its first run has the baseline.
    baselines: RefCell<BTreeMap<Digest, CancellationToken>>,
}

impl LocalDrivers {
    /// Checks every task, so that a mistake in the last is not found in the morning.
    pub fn new(
        runs: &Runs,
        backlog: &Backlog,
        has_cost_cap: bool,
        watcher: impl Fn(usize) -> Watcher,
    ) -> Result<Self> {
        let checked = backlog.tasks.iter().map(|task| {
            settings_of(task, has_cost_cap).map_err(|error| {
                RunError::WrongCall(format!("in the task {:?}: {error}", task.name))
            })
        });
        Ok(Self {
            runs: runs.clone(),
            settings: checked.collect::<Result<_>>()?,
            watchers: (0..backlog.tasks.len()).map(watcher).collect(),
            bases: BTreeMap::new(),
            owner: None,
            baselines: RefCell::default(),
        })
    }

    /// Waits until another run has put the task's baseline in the cache, unless this is the first.
    /// The guard frees the waiting tasks if the first run ends without one.
    async fn options(&self, task: usize) -> (Options, Option<DropGuard>) {
        let shown = self.watchers[task].clone();
        let Some(base) = self.bases.get(&task).copied() else {
            return (Options { watcher: Some(shown), ..Options::default() }, None);
        };
        let key = Digest::of_json(json!([base, self.settings[task].verify.command]));
        let is_first = !self.baselines.borrow().contains_key(&key);
        let learnt = self.baselines.borrow_mut().entry(key).or_default().clone();
        if !is_first {
            learnt.cancelled().await;
        }
        let guard = learnt.clone().drop_guard();
        let watcher: Watcher = Arc::new(move |update: Update| {
            if matches!(&update, Update::Logged(_, state) if state.harness.baseline.is_some()) {
                learnt.cancel();
            }
            shown(update);
        });
        (Options { watcher: Some(watcher), base: Some(base), ..Options::default() }, Some(guard))
    }

    async fn base_for(&self, owner: &str, task: usize, known: Option<Digest>) -> Result<Digest> {
        let (workspaces, owner) = (self.runs.workspaces.clone(), owner.to_owned());
        let settings = self.settings[task].clone();
        let capture = move || {
            // A base is gone once every run on it has been forgotten.
            match known.and_then(|id| workspaces.open(id).ok()) {
                Some(base) => workspaces.revive_for(&owner, &base, &settings),
                None => workspaces.capture_for(&owner, &settings),
            }
        };
        Ok(blocking(capture).await??.id())
    }
}

impl Drivers for LocalDrivers {
    type Error = RunError;

    fn server(&self) -> Option<String> {
        None
    }

    fn repo(&self, task: usize) -> String {
        self.settings.get(task).map(|it| it.repo.display().to_string()).unwrap_or_default()
    }

    fn budget(&self, task: usize) -> Option<f64> {
        let settings = &self.settings[task];
        (!settings.models_in_use().is_empty()).then(|| settings.budget.cost_cap())
    }

    async fn share_bases(&mut self, batch: &str, tasks: &[usize], bases: &mut Bases) -> Result<()> {
        let (owner, mut pinned) = (format!("batch-{batch}"), Bases::new());
        self.owner = Some(owner.clone());
        for &task in tasks {
            let Settings { repo, revision, policy, verify, workspace, sandbox, .. } =
                &self.settings[task];
            let held =
                json!([repo, revision, policy.hidden, verify.hidden, workspace, sandbox.isolation]);
            let key = Digest::of_json(held).short();
            let base = match pinned.get(&key) {
                Some(base) => *base,
                None => self.base_for(&owner, task, bases.get(&key).copied()).await?,
            };
            pinned.insert(key, base);
            self.bases.insert(task, base);
        }
        bases.extend(pinned);
        Ok(())
    }

    async fn find(&self, run: &str) -> Result<Option<RunResult>> {
        match self.runs.store.result(run).await {
            Err(StoreError::UnknownRun(_)) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn start(&self, task: usize, key: &str, budget: Option<f64>) -> Result<RunResult> {
        let mut settings = self.settings[task].clone();
        settings.budget.cost_usd = budget.or(settings.budget.cost_usd);
        let (options, _first) = self.options(task).await;
        self.runs.start(settings, Options { id: Some(key.into()), ..options }).await
    }

    async fn resume(&self, task: usize, run: &RunResult, budget: Option<f64>) -> Result<RunResult> {
        let (runs, id) = (&self.runs, &run.run_id);
        let present = runs.store.state(id).await?.settings.budget.cost_cap();
        let budget = budget.filter(|budget| *budget != present);
        let flags = Vec::from_iter(budget.map(|it| Flag::new("--max-cost", "budget.cost_usd", it)));
        let (options, _first) = self.options(task).await;
        match runs.resume(id, &flags, options).await {
            Err(RunError::Store(StoreError::Owned(_))) => Ok(runs.store.result(id).await?),
            resumed => resumed,
        }
    }
}

impl Drop for LocalDrivers {
    fn drop(&mut self) {
        if let Some(owner) = &self.owner {
            // `gc` frees whatever this leaves.
            let _ = self.runs.workspaces.release(owner);
        }
    }
}

fn settings_of(task: &Task, has_cost_cap: bool) -> Result<Settings> {
    let settings = settings::load(&task.sources)?;
    settings::ready_to_run(&settings)?;
    require_program(&settings, &task.sources.env)?;
    settings::require_folders(&settings, &task.sources.env)?;
    let is_unpriced = |name: &&str| settings.models.get(*name).is_none_or(|it| it.price.is_none());
    let unpriced = settings.models_in_use().into_iter().find(is_unpriced).map(str::to_owned);
    match unpriced.filter(|_| has_cost_cap) {
        Some(name) => Err(RunError::WrongCall(format!(
            "--max-cost cannot be kept, since the price of `{name}` is unknown. Set `price` in its \
             [models] table"
        ))),
        None => Ok(settings),
    }
}
