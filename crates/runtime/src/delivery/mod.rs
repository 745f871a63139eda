//! Delivering a verified tree: to a branch, a remote or a forge.
//!
//! Every step computes its whole [`Plan`] again. The same run gives the same commit, so a retry
//! finds its own work, and a commit goes ahead only if its plan is the approved one.

mod commits;
mod destination;
mod error;
mod forge;
mod git;
mod index;
mod issue;
mod labelled;
mod moved;
mod plan;
mod wording;

use std::sync::Arc;
use std::time::SystemTime;

use donegate_core::run::{Preview, RunResult, State};
use donegate_core::settings::Delivery;
use donegate_host::process::CommitLock;

use crate::execution::{ActionContext, ExecutionError, RunConfig, RunFiles, blocking};
use destination::Destination;
pub use error::DeliveryError;
use error::Result;
use forge::Project;
use git::Git;
pub use issue::issue_flags;
pub(crate) use labelled::labelled_issues;
use plan::Plan;

/// One step of `[deliver]`, for one run.
pub(crate) struct DeliveryStep {
    pub context: ActionContext,
    step: Delivery,
    run: RunResult,
    /// The commits that the run's other deliveries may have written, which this one may replace.
    earlier: Vec<String>,
    /// These two judge the change if it has to be merged.
    files: Arc<RunFiles>,
    approved_tests: Vec<String>,
}

impl DeliveryStep {
    pub(crate) fn new(
        context: ActionContext,
        files: Arc<RunFiles>,
        state: &State,
        step: Delivery,
    ) -> Self {
        let others = state.actions.iter().filter(|other| other.number != context.action.number);
        let earlier = others.flat_map(|other| other.git_commits.clone()).collect();
        let approved_tests = state.agent.approved_tests.clone();
        Self { context, step, run: state.result(), earlier, files, approved_tests }
    }

    async fn git(&self) -> Result<Git> {
        Git::open(&self.context.config, &self.context.action.key).await
    }

    pub(crate) async fn plan(&self) -> Result<Preview> {
        let Plan { preview, commit, moved, .. } = Plan::of(self, &self.git().await?).await?;
        // Only a commit that has been judged gets a preview, and only a previewed one is sent.
        let merge = match moved.filter(|_| !self.context.action.has_previewed(&commit)) {
            Some(moved) => Some(moved.judge(self).await?),
            None => None,
        };
        Ok(Preview { text: preview, git_commit: Some(commit), merge })
    }

    pub(crate) async fn send(&self, lock: &CommitLock) -> Result<()> {
        let git = self.git().await?;
        let plan = Plan::of(self, &git).await?;
        if self.context.config.secrets.redact(&plan.preview) != self.context.action.preview {
            let has_moved = plan.moved.is_some();
            return Err(if has_moved { DeliveryError::MovedAgain } else { DeliveryError::Changed });
        }
        plan.carry_out(&git, lock).await
    }

    /// Says where this step's commit or merge request is, if it exists.
    pub(crate) async fn find(&self) -> Result<Option<String>> {
        let RunConfig { id, env, settings, .. } = &*self.context.config;
        let git = self.git().await?;
        let destination = Destination::of(&git, &settings.deliver, self.step, id).await?;
        if self.step == Delivery::MergeRequest {
            let project = Project::of(&destination, settings, env)?;
            let found = project.requests_from(&destination.branch).await?;
            let mark = wording::mark(&self.context.action.key);
            let own = found.into_iter().find(|it| it.description.contains(&mark));
            return Ok(own.map(|it| it.url));
        }
        let Some(commit) = self.context.action.git_commits.last() else { return Ok(None) };
        let found = destination.holds(&git, commit).await?;
        Ok(found.then(|| format!("Commit {} is on {destination}.", git::short(commit))))
    }
}

/// Finds what would block the delivery of a new run, before the run has spent anything.
pub(crate) async fn check_ready(config: RunConfig) -> Result<()> {
    let RunConfig { id, env, settings, workspaces, .. } = &config;
    if settings.deliver.to.is_empty() {
        return Ok(());
    }
    let git = Git::open(&config, id).await?;
    let (store, owner, wanted) = (workspaces.clone(), id.clone(), settings.clone());
    let capture = move || store.capture_for(&owner, &wanted).map_err(ExecutionError::from);
    let checks = async {
        let base = blocking(capture).await??;
        let start =
            commits::StartingPoint::find(&git, &base, &settings.deliver, SystemTime::now()).await?;
        for step in settings.deliver.steps() {
            let destination = Destination::of(&git, &settings.deliver, step, id).await?;
            if destination.moved_on_from(&git, &start.parent).await?.is_none() {
                destination.admits(&git, &start.parent, &[]).await?;
            }
            destination.check_access(&git, &start.parent).await?;
            if step == Delivery::MergeRequest {
                let target = destination.target(&settings.deliver, &base)?;
                let project = Project::of(&destination, settings, env)?;
                project.requests_from(&destination.branch).await?;
                project.check_access(&target).await?;
            }
        }
        Ok(())
    };
    checks.await.inspect_err(|_| drop(workspaces.release(id)))
}
