//! Delivering a run that has finished.

use donegate_core::run::{Input, RunResult};

use super::{Result, RunError, Runs};
use crate::driver::Options;
use crate::settings::Flag;

impl Runs {
    /// Takes the steps of `[deliver]` that have not happened, with `flags` on the run's settings.
    pub async fn deliver(&self, id: &str, flags: &[Flag], options: Options) -> Result<RunResult> {
        let log = self.store.claim(id).await?;
        let state = log.state();
        let refuse = |message: String| Err(RunError::WrongCall(message));
        if !state.is_agents_work() {
            return refuse(format!(
                "run {id} only judged a change that you have. Commit and push that"
            ));
        } else if !state.is_deliverable() {
            return refuse(format!(
                "run {id} is not verified, accepted or in need of review, so it is not delivered. See `donegate show {id}`"
            ));
        }
        let amended = self.amend(state, flags, &options)?;
        let settings = amended.clone().unwrap_or_else(|| (*state.settings).clone());
        if settings.deliver.to.is_empty() {
            return refuse(format!(
                "run {id} has nowhere to go. Pass `--to branch`, `push` or `merge_request`"
            ));
        } else if !settings.deliver.steps().into_iter().all(|step| state.may_deliver_to(step)) {
            return refuse(format!(
                "run {id} needs review, so it can only become a draft merge request. Pass `--to \
                 merge_request`, or first `donegate accept {id}`"
            ));
        }
        let driver = self.driver(log, &settings, options)?;
        driver.drive(vec![Input::Deliver { settings: amended.map(Box::new) }]).await
    }
}
