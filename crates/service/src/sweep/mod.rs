//! Background work: it resumes runs whose driver died or whose request expired, stops runs that
//! have lost their rights, and judges canaries.

mod rights;

use std::time::Duration;

use futures::StreamExt;

use crate::{Result, Service};
use rights::CheckedRuns;

const PAUSE: Duration = Duration::from_secs(1);
const RUNS_PER_SWEEP: usize = 256;
const CONCURRENT_WAKES: usize = 16;

impl Service {
    /// Never ends.
    pub(crate) async fn sweep(self) {
        match self.control.releases().await {
            Ok(all) => self.canaries.lock().extend(all.into_iter().map(|it| it.content.name)),
            Err(error) => tracing::warn!(cause = %error, "the releases could not be read"),
        }
        let mut checked = CheckedRuns::default();
        loop {
            let earlier = std::mem::take(&mut checked);
            let rights = self.on_thread(async move |it| it.check_rights(earlier).await).await;
            let done = [
                rights.map(|now| checked = now),
                self.wake_due().await,
                self.judge_canaries().await,
            ];
            for error in done.into_iter().filter_map(Result::err) {
                tracing::warn!(cause = %error, "a sweep failed");
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn wake_due(&self) -> Result<()> {
        for run in self.runs.store.orphans(self.config.repos.prefixes()).await? {
            let id = run.clone();
            match self.on_thread(async move |service| Ok(service.runs.adopt(&id).await?)).await {
                Ok(true) => tracing::info!(run, "a run from the command line was taken up"),
                Ok(false) => {}
                Err(error) => tracing::warn!(run, cause = %error, "a run could not be taken up"),
            }
        }
        let due = futures::stream::iter(self.runs.store.due(RUNS_PER_SWEEP).await?);
        due.for_each_concurrent(CONCURRENT_WAKES, |run| async move { self.wake(&run).await }).await;
        Ok(())
    }

    async fn judge_canaries(&self) -> Result<()> {
        let names = self.canaries.lock().clone();
        for name in names {
            if let Some(decision) = self.control.decide_canary(&name).await? {
                tracing::info!(name, release = decision.release, "a canary was decided");
            } else if self.control.rollout(&name).await?.canary().is_none() {
                self.canaries.lock().remove(&name);
            }
        }
        Ok(())
    }
}
