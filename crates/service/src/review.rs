//! Stopping the runs, queued or under way, and the eval that have lost their rights.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use donegate_core::run::Steering;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings;
use serde_json::{Value, json};

use crate::{Result, Service};

/// A worker takes a run up by itself when its request expires, so that is judged just before.
const AHEAD: Duration = Duration::from_secs(3);
/// For a live run to read its inbox.
const PATIENCE: Duration = Duration::from_secs(2);

/// The runs that have been judged, and by which settings and tokens.
#[derive(Default)]
pub(crate) struct Reviewed {
    grounds: Value,
    runs: HashSet<String>,
}

impl Service {
    /// It blocks.
    pub(crate) async fn review(&self, earlier: Reviewed) -> Result<Reviewed> {
        self.stop_eval_of_a_former_operator().await?;
        let store = &self.runs.store;
        let busy = store.busy_by(SystemTime::now() + AHEAD).await?;
        if busy.is_empty() {
            return Ok(Reviewed::default());
        }
        let ended = self.tokens.list().await?.into_iter().filter(|token| !token.is_valid());
        let ended = Vec::from_iter(ended.map(|token| token.id));
        let grounds = json!([settings::load(&self.sources()).ok(), ended]);
        let unattended: HashSet<String> = store.due(usize::MAX).await?.into_iter().collect();
        let mut runs = HashSet::new();
        for run in busy {
            if grounds != earlier.grounds || !earlier.runs.contains(&run) {
                // Its driver judges it too, or meets the same fault.
                if let Err(error) = self.judge(&run, unattended.contains(&run)).await {
                    tracing::warn!(run, cause = %error, "a run's rights could not be judged");
                }
            }
            runs.insert(run);
        }
        Ok(Reviewed { grounds, runs })
    }

    async fn judge(&self, run: &str, is_queued: bool) -> Result<()> {
        let present = self.runs.store.state(run).await?.settings;
        let settings = self.runs.as_submitted(run, &present).await?;
        // Another machine's eval goes by that machine's settings.
        let is_foreign = settings.eval.as_ref().is_some_and(|it| !self.evals.is_working_on(it));
        let is_delivered_by_hand = !is_queued && present.deliver != settings.deliver;
        if is_foreign || is_delivered_by_hand {
            return Ok(());
        }
        // What a run under way has spent would be wasted for a lower limit.
        let loss = self.rights.loss(&settings).await?.filter(|it| is_queued || !it.is_of_a_limit);
        let Some(reason) = loss.map(|loss| loss.reason) else { return Ok(()) };
        tracing::info!(run, reason, "a run is being stopped");
        let halted = self.runs.steer(run, Steering::Halt { reason });
        match tokio::time::timeout(PATIENCE, halted).await {
            Ok(Ok(_) | Err(RunError::Refused(_))) | Err(_) => Ok(()),
            Ok(Err(error)) => Err(error.into()),
        }
    }
}
