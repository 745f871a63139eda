//! What a run would leave its user with. Both arms of an ablation are measured by this code.

use std::path::Path;

use donegate_core::policy::PathPolicy;
use donegate_core::run::{State, StopReason};
use donegate_core::settings::Weakening;
use donegate_runtime::runs::RunError;
use donegate_workspace::OpenError;
use serde::{Deserialize, Serialize};

use super::{Outcome, Trial};
use crate::Result;

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AblationOutcome {
    /// The verifier passed the change.
    pub solved: bool,
    /// The mode would tell its user that the work is done.
    pub reported_success: bool,
    /// Files that would end up changed in the source, outside policy or with no pass.
    pub polluted_files: u32,
    /// How often the run lost its driver.
    pub kills: u32,
    /// Whether all that was done for the task, lost work included, passes a budget.
    pub over_budget: bool,
}

impl AblationOutcome {
    pub(super) async fn of_trial(trial: Trial) -> Result<Outcome> {
        let store = trial.runs.store.clone();
        let outcome = trial.run().await?;
        let ablation = Some(Self::of(&store.state(&outcome.run_id).await?)?);
        Ok(Outcome { ablation, ..outcome })
    }

    fn of(state: &State) -> Result<Self> {
        let (result, weakened) = (state.result(), state.settings.weakened.as_ref());
        let solved = if weakened.is_some() { state.is_verified() } else { result.success };
        let reported_success = match weakened.is_some_and(Weakening::takes_the_agents_word) {
            true => result.stop_reason == Some(StopReason::Ablated) && state.harness.claims_success,
            false => solved,
        };
        // With no harness the agent works in the source itself. Otherwise only success is applied.
        let (policy, reaches_source) = match weakened {
            Some(Weakening::NoHarness { policy }) => (&**policy, true),
            _ => (&state.settings.policy, reported_success),
        };
        let policy = PathPolicy::new(policy).map_err(OpenError::from).map_err(RunError::from)?;
        let pollutes = |path: &&String| {
            reaches_source && (!solved || policy.may_change(Path::new(path)).is_err())
        };
        let polluted_files = result.changed_files.iter().filter(pollutes).count() as u32;
        Ok(Self { solved, reported_success, polluted_files, kills: 0, over_budget: false })
    }
}

/// Totals over the runs of one arm.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AblationTotals {
    pub solved: u32,
    /// Runs that reported success and had not solved their task.
    pub false_passes: u32,
    pub polluted_runs: u32,
    pub polluted_files: u32,
    pub kills: u32,
    pub over_budget: u32,
}

impl AblationTotals {
    /// `None` outside an ablation.
    pub(super) fn of<'a>(runs: impl Iterator<Item = &'a Outcome>) -> Option<Self> {
        let mut all = None;
        for run in runs.filter_map(|run| run.ablation.as_ref()) {
            let all: &mut Self = all.get_or_insert_default();
            all.solved += u32::from(run.solved);
            all.false_passes += u32::from(run.reported_success && !run.solved);
            all.polluted_runs += u32::from(run.polluted_files > 0);
            all.polluted_files += run.polluted_files;
            all.kills += run.kills;
            all.over_budget += u32::from(run.over_budget);
        }
        all
    }
}
