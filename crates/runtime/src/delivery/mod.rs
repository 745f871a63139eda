//! Delivering a verified tree: to a branch, a remote or a forge.
//!
//! Every step works out its whole [`Plan`] afresh. The same run gives the same commit, so a
//! repeat finds its own work, and a commit goes ahead only if its plan is the approved one.

mod commits;
mod destination;
mod error;
mod forge;
mod git;
mod index;
mod issue;
mod plan;
mod wording;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use donegate_core::digest::Digest;
use donegate_core::run::{Action, Commit, CommitEnding, Presence, Preview, RunResult, State};
use donegate_core::settings::{Delivery, Settings};
use donegate_host::process::CommitLock;
use donegate_workspace::ChangeSet;

use crate::actions::Act;
use crate::driver::{Bench, Facts};
use crate::runs::{self, Runs, blocking};
use destination::Destination;
pub use error::DeliveryError;
use error::Result;
use forge::Project;
use git::Git;
pub use issue::issue_flags;
use plan::Plan;

/// One step of `[deliver]`, for one run.
pub(crate) struct Courier {
    bench: Arc<Bench>,
    step: Delivery,
    action: Action,
    base: Digest,
    tree: ChangeSet,
    run: RunResult,
    /// The commits that the run's other deliveries may have written, which this one may replace.
    earlier: Vec<String>,
}

impl Courier {
    pub(crate) fn new(
        bench: &Arc<Bench>,
        facts: &Facts,
        state: &State,
        step: Delivery,
        action: &Action,
    ) -> runs::Result<Self> {
        let others = state.actions.iter().filter(|other| other.number != action.number);
        Ok(Self {
            bench: bench.clone(),
            step,
            action: action.clone(),
            base: facts.base,
            tree: bench.tree(facts)?,
            run: state.result(),
            earlier: others.flat_map(|other| other.git_commits.clone()).collect(),
        })
    }

    async fn git(&self) -> Result<Git> {
        let Bench { runs, settings, secrets, .. } = &*self.bench;
        Git::open(runs, settings, &self.action.key, secrets.clone()).await
    }

    async fn send(&self, lock: &CommitLock) -> Result<String> {
        let git = self.git().await?;
        let plan = Plan::of(self, &git).await?;
        if self.bench.secrets.redact(&plan.preview) != self.action.preview {
            return Err(DeliveryError::Changed);
        }
        plan.carry_out(&git, lock).await
    }

    /// Where the work is, if it is there.
    async fn find(&self) -> Result<Option<String>> {
        let Bench { id, runs, settings, .. } = &*self.bench;
        let git = self.git().await?;
        let destination = Destination::of(&git, &settings.deliver, self.step, id).await?;
        if self.step == Delivery::MergeRequest {
            let project = Project::of(&destination, settings, &runs.env)?;
            let found = project.requests_from(&destination.branch).await?;
            let mark = wording::mark(&self.action.key);
            return Ok(found
                .into_iter()
                .find(|it| it.description.contains(&mark))
                .map(|it| it.url));
        }
        let Some(commit) = self.action.git_commits.last() else { return Ok(None) };
        let found = destination.holds(&git, commit).await?;
        Ok(found.then(|| format!("Commit {} is on {destination}.", git::short(commit))))
    }
}

impl Act for Courier {
    fn time_limit(&self) -> Duration {
        self.bench.settings.deliver.timeout
    }

    async fn preview(&self) -> Result<Preview, String> {
        let plan = async { Plan::of(self, &self.git().await?).await };
        let Plan { preview, commit, .. } = plan.await.map_err(|error| error.sentence())?;
        Ok(Preview { text: preview, git_commit: Some(commit) })
    }

    async fn commit(&self, lock: &CommitLock) -> Commit {
        match self.send(lock).await {
            Ok(output) => Commit { ending: CommitEnding::Succeeded, output },
            Err(error) if error.may_pass() => {
                Commit { ending: CommitEnding::CutOff, output: error.sentence() }
            }
            Err(error) => Commit { ending: CommitEnding::Failed, output: error.sentence() },
        }
    }

    async fn check(&self) -> (Presence, String) {
        match self.find().await {
            Ok(Some(place)) => (Presence::Present, place),
            Ok(None) => (Presence::Absent, String::new()),
            Err(error) => (Presence::Unknown, error.sentence()),
        }
    }
}

/// Finds now, before anything is spent, what would stop the delivery of a run that starts now.
pub(crate) async fn check_ready(runs: &Runs, id: &str, settings: &Settings) -> runs::Result<()> {
    if settings.deliver.to.is_empty() {
        return Ok(());
    }
    let secrets = donegate_host::secrets::Secrets::of(settings, &runs.env);
    let git = Git::open(runs, settings, id, secrets).await?;
    let (workspaces, owner) = (runs.workspaces.clone(), id.to_owned());
    let wanted = settings.clone();
    let checks = async {
        let base = blocking(move || workspaces.capture_for(&owner, &wanted)).await?;
        let start = commits::Start::find(&git, &base, &settings.deliver, SystemTime::now()).await?;
        for step in settings.deliver.steps() {
            let destination = Destination::of(&git, &settings.deliver, step, id).await?;
            destination.admits(&git, &start.parent, &[]).await?;
            destination.try_access(&git, &start.parent).await?;
            if step == Delivery::MergeRequest {
                let target = destination.target(&settings.deliver, &base)?;
                let project = Project::of(&destination, settings, &runs.env)?;
                project.requests_from(&destination.branch).await?;
                project.try_access(&target).await?;
            }
        }
        Ok(())
    };
    checks.await.inspect_err(|_| drop(runs.workspaces.release(id)))
}
