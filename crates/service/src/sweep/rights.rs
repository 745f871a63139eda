//! Stops queued runs, live runs and the eval if they have lost the rights that they began with.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use donegate_core::run::Steering;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings;
use serde_json::{Value, json};

use crate::access::Grant;
use crate::state::LatestEval;
use crate::{Result, Service};

/// A worker resumes a waiting run when its request expires, so the run is checked this much
/// earlier.
const LOOKAHEAD: Duration = Duration::from_secs(3);
/// How long to wait for a live run to receive the order to stop.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The runs already checked, and the settings and ended tokens that they were checked against.
#[derive(Default)]
pub(super) struct CheckedRuns {
    inputs: Value,
    runs: HashSet<String>,
}

impl Service {
    /// Blocks its thread.
    pub(super) async fn check_rights(&self, earlier: CheckedRuns) -> Result<CheckedRuns> {
        self.stop_unauthorised_eval().await?;
        let store = &self.runs.store;
        let busy = store.busy_by(SystemTime::now() + LOOKAHEAD).await?;
        if busy.is_empty() {
            return Ok(CheckedRuns::default());
        }
        let ended = self.tokens.list().await?.into_iter().filter(|token| !token.is_valid());
        let ended = Vec::from_iter(ended.map(|token| token.id));
        let inputs = json!([settings::load(&self.sources()).ok(), ended]);
        let unattended: HashSet<String> = store.due(usize::MAX).await?.into_iter().collect();
        let mut runs = HashSet::new();
        for run in busy {
            if inputs != earlier.inputs || !earlier.runs.contains(&run) {
                // Only a warning: the run's driver makes the same check, or meets the same error.
                if let Err(error) = self.check_run(&run, unattended.contains(&run)).await {
                    tracing::warn!(run, cause = %error, "a run's rights could not be judged");
                }
            }
            runs.insert(run);
        }
        Ok(CheckedRuns { inputs, runs })
    }

    async fn stop_unauthorised_eval(&self) -> Result<()> {
        let LatestEval { id, by, running, cancel, .. } = self.evals.latest.lock().clone();
        if running && !self.tokens.grants_of(&by).await?.iter().any(Grant::is_operator) {
            tracing::info!(eval = id, by, "an eval is being stopped, since its token has ended");
            cancel.cancel();
        }
        Ok(())
    }

    async fn check_run(&self, run: &str, is_queued: bool) -> Result<()> {
        let present = self.runs.store.state(run).await?.settings;
        let settings = self.runs.as_submitted(run, &present).await?;
        // An eval started on another machine is governed by that machine's settings.
        let is_foreign = settings.eval.as_ref().is_some_and(|it| !self.evals.about(it).running);
        let is_delivered_by_hand = !is_queued && present.deliver != settings.deliver;
        if is_foreign || is_delivered_by_hand {
            return Ok(());
        }
        // A lowered limit does not stop a live run, which would waste what it has spent.
        let loss =
            self.rights.loss(&settings).await?.filter(|it| is_queued || !it.is_lowered_limit);
        let Some(reason) = loss.map(|loss| loss.reason) else { return Ok(()) };
        tracing::info!(run, reason, "a run is being stopped");
        let halted = self.runs.steer(run, Steering::Halt { reason });
        match tokio::time::timeout(TIMEOUT, halted).await {
            Ok(Ok(_) | Err(RunError::Refused(_))) | Err(_) => Ok(()),
            Ok(Err(error)) => Err(error.into()),
        }
    }
}
