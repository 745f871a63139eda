//! A step of `[deliver]` as an action.

use std::time::Duration;

use donegate_core::run::{Commit, CommitEnding, Presence, Preview};
use donegate_host::process::CommitLock;

use super::ExternalAction;
use crate::delivery::DeliveryStep;

impl ExternalAction for DeliveryStep {
    fn time_limit(&self) -> Duration {
        self.context.config.settings.deliver.timeout
    }

    async fn preview(&self) -> Result<Preview, String> {
        self.plan().await.map_err(|error| error.sentence())
    }

    async fn commit(&self, lock: &CommitLock) -> Commit {
        let (ending, output) = match self.send(lock).await {
            Ok(()) => (CommitEnding::Succeeded, String::new()),
            Err(error) if error.is_transient() => (CommitEnding::CutOff, error.sentence()),
            Err(error) => (CommitEnding::Failed, error.sentence()),
        };
        Commit { ending, output }
    }

    async fn check(&self) -> (Presence, String) {
        match self.find().await {
            Ok(Some(place)) => (Presence::Present, place),
            Ok(None) => (Presence::Absent, String::new()),
            Err(error) => (Presence::Unknown, error.sentence()),
        }
    }
}
