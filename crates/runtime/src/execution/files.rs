//! A run's base and change set, and the verifier that judges them.

use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::run::State;
use donegate_core::snapshot::Snapshot;
use donegate_core::verdict::{Baseline, Progress, Verification};
use donegate_verify::Verifier;
use donegate_workspace::{Base, ChangeSet, OpenError};
use tokio::sync::Mutex;

use super::{ExecutionError, Result, RunConfig, blocking};

/// The run's saved files and baseline, as the log had them when an effect started.
#[derive(Clone)]
pub(crate) struct Checkpoint {
    pub base: Digest,
    pub shelf: Option<Digest>,
    pub snapshot: Snapshot,
    pub ignored_files: Vec<String>,
    baseline: Option<Arc<Baseline>>,
    pub approved_tests: Vec<String>,
}

impl Checkpoint {
    /// Fails until the base has been captured.
    pub(crate) fn of(state: &State) -> Result<Self> {
        let (base, snapshot) =
            state.files.base.zip(state.files.snapshot).ok_or(ExecutionError::Missing("base"))?;
        Ok(Self {
            base,
            shelf: state.files.shelf,
            snapshot,
            ignored_files: state.files.ignored.clone(),
            baseline: state.harness.baseline.clone(),
            approved_tests: state.agent.approved_tests.clone(),
        })
    }

    pub(crate) fn baseline(&self) -> Result<&Baseline> {
        self.baseline.as_deref().ok_or(ExecutionError::Missing("baseline"))
    }
}

pub(crate) struct RunFiles {
    pub config: Arc<RunConfig>,
    pub verifier: Verifier,
    pub progress: Box<dyn Fn(Progress) + Send + Sync>,
    /// The id last asked for, and its base. A rebuilt base may have another id.
    pub cached_base: Mutex<Option<(Digest, Base)>>,
}

impl RunFiles {
    /// Rebuilds a base that `gc` has freed, and runs its set-up again.
    pub(crate) async fn base(&self, id: Digest) -> Result<Base> {
        let mut cached = self.cached_base.lock().await;
        if let Some((_, base)) = cached.as_ref().filter(|(cached, _)| *cached == id) {
            return Ok(base.clone());
        }
        let config = self.config.clone();
        let revive = move || {
            let RunConfig { id: owner, workspaces, settings, .. } = &*config;
            workspaces.revive_for(owner, &workspaces.open(id)?, settings)
        };
        let mut base = blocking(revive).await??;
        if base.id() != id && self.verifier.has_set_up() {
            base = self.verifier.baseline(&base, &self.progress).await?.0;
        }
        Ok(cached.insert((id, base)).1.clone())
    }

    pub(crate) async fn cache(&self, base: Base) {
        *self.cached_base.lock().await = Some((base.id(), base));
    }

    pub(crate) fn changes(&self, at: &Checkpoint) -> Result<ChangeSet> {
        Ok(ChangeSet::load(self.config.workspaces.blobs(), at.snapshot.tree)?)
    }

    pub(crate) async fn verify(&self, at: &Checkpoint) -> Result<Box<Verification>> {
        self.judge(at, false).await
    }

    /// With `targets_first`, a target that still fails is refused without the rest of the suite.
    pub(crate) async fn judge(
        &self,
        at: &Checkpoint,
        targets_first: bool,
    ) -> Result<Box<Verification>> {
        let (base, mut changes) = (self.base(at.base).await?, self.changes(at)?);
        if let Some(policy) = self.config.settings.loop_rules().judged_under {
            let policy = PathPolicy::new(policy).map_err(OpenError::from)?;
            let paths = Vec::from_iter(changes.changes().map(|(path, _)| path.to_owned()));
            let outside = paths.iter().filter(|path| policy.may_change(path).is_err());
            outside.for_each(|path| changes.revert(path));
        }
        let (baseline, approved) = (at.baseline()?, &at.approved_tests);
        let (verifier, progress) = (&self.verifier, &self.progress);
        let refusal = match targets_first {
            true => verifier.try_targets(&base, baseline, &changes, approved, progress).await?,
            false => None,
        };
        let mut verification = match refusal {
            Some(refusal) => refusal,
            None => verifier.verify(&base, baseline, &changes, approved, progress).await?,
        };
        if let Some(finding) = super::merged::unresolved(&base, &changes)? {
            verification.add(finding);
        }
        Ok(verification.into())
    }
}

pub(crate) fn patch_of(base: &Base, changes: &ChangeSet) -> Result<Vec<u8>> {
    let mut patch = Vec::new();
    Ok(base.diff(changes, &mut patch).map(|()| patch)?)
}
