//! What nobody asks for: runs whose driver died or whose request expired, runs that have lost
//! their rights, and canaries to judge.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;

use crate::review::Reviewed;
use crate::service::locked;
use crate::{Result, Service};

const PAUSE: Duration = Duration::from_secs(1);
const RUNS_A_SWEEP: usize = 256;
const WAKES_AT_ONCE: usize = 16;

/// The names whose canary may have runs under way.
#[derive(Default)]
pub(crate) struct Canaries(Mutex<BTreeSet<String>>);

impl Canaries {
    pub(crate) fn watch(&self, name: &str) {
        locked(&self.0).insert(name.into());
    }
}

impl Service {
    /// Never ends.
    pub(crate) async fn sweep(self) {
        match self.control.releases().await {
            Ok(all) => all.iter().for_each(|release| self.canaries.watch(&release.content.name)),
            Err(error) => tracing::warn!(cause = %error, "the releases could not be read"),
        }
        let mut reviewed = Reviewed::default();
        loop {
            let earlier = std::mem::take(&mut reviewed);
            let review = self.apart(async move |it| it.review(earlier).await).await;
            let done = [review.map(|now| reviewed = now), self.wake_due().await, self.tend().await];
            for error in done.into_iter().filter_map(Result::err) {
                tracing::warn!(cause = %error, "a sweep failed");
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn wake_due(&self) -> Result<()> {
        for run in self.runs.store.orphans(self.config.repos.prefixes()).await? {
            let id = run.clone();
            match self.apart(async move |service| Ok(service.runs.adopt(&id).await?)).await {
                Ok(true) => tracing::info!(run, "a run from the command line was taken up"),
                Ok(false) => {}
                Err(error) => tracing::warn!(run, cause = %error, "a run could not be taken up"),
            }
        }
        let due = futures::stream::iter(self.runs.store.due(RUNS_A_SWEEP).await?);
        due.for_each_concurrent(WAKES_AT_ONCE, |run| async move { self.wake(&run).await }).await;
        Ok(())
    }

    async fn tend(&self) -> Result<()> {
        let names = locked(&self.canaries.0).clone();
        for name in names {
            if let Some(decision) = self.control.tend(&name).await? {
                tracing::info!(name, release = decision.release, "a canary was decided");
            } else if self.control.rollout(&name).await?.canary().is_none() {
                locked(&self.canaries.0).remove(&name);
            }
        }
        Ok(())
    }
}
