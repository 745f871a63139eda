//! Delivering a finished run, to where the operator lets a new task go.

use donegate_core::run::{Input, RunResult, State};
use donegate_core::settings::{Delivery, Settings};
use donegate_runtime::settings::Flag;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Table, require_tree};
use crate::{Caller, Kind, Result, Service};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NewDelivery {
    /// Some of the steps that a new task would get as `deliver.to`. Unless set, all that the run
    /// can take.
    pub(crate) to: Vec<Delivery>,
    /// The run's `tree` as you saw it. If it has another now, nothing is delivered.
    pub(crate) tree: Option<String>,
}

impl Service {
    /// The steps that the caller may ask for.
    pub(crate) async fn deliveries(&self, caller: &Caller, run: &str) -> Result<Vec<Delivery>> {
        let (run, caller) = (self.deliverable_run(caller, run).await?, caller.clone());
        self.on_thread(async move |service| {
            let state = service.runs.store.state(&run.run_id).await?;
            service.open_steps(&caller, &run, &state).await
        })
        .await
    }

    /// Queues the run. Each step then shows its preview and waits for approval, as any action does.
    pub(crate) async fn deliver(
        &self,
        caller: &Caller,
        run: &str,
        new: NewDelivery,
    ) -> Result<RunResult> {
        let (run, caller) = (self.deliverable_run(caller, run).await?, caller.clone());
        self.on_thread(async move |service| {
            let (id, store) = (&run.run_id, &service.runs.store);
            let state = store.state(id).await?;
            require_tree(state.result().tree.as_deref(), new.tree.as_deref())?;
            let open = service.open_steps(&caller, &run, &state).await?;
            let to = if new.to.is_empty() { open.clone() } else { new.to };
            if to.is_empty() || !to.iter().all(|step| open.contains(step)) {
                return Err(Kind::Forbidden.error(format!(
                    "the steps open to this run are {}. They are those of the operator's \
                     `deliver.to` that your token allows, and only a merge request while the run \
                     needs review",
                    json!(open)
                )));
            }
            let flags = [Flag::new("the request", "deliver.to", json!(to))];
            let amended = service.runs.settings_with(&state, &flags)?;
            let settings = amended.unwrap_or_else(|| (*state.settings).clone());
            service.require_right_to_deliver(id, &settings).await?;

            let _slot = service.queue_slot().await?;
            let mut log = store.claim(id).await?;
            let is_as_checked = log.state().seq == state.seq;
            if is_as_checked {
                log.queue([Input::Deliver { settings: Some(Box::new(settings)) }]).await?;
            }
            log.close().await;
            if !is_as_checked {
                return Err(Kind::Conflict.error("the run has just gone on. Look at it again"));
            }
            tracing::info!(run = id.as_str(), by = caller.name, "a run is being delivered");
            service.wake(id).await;
            Ok(store.result(id).await?)
        })
        .await
    }

    async fn deliverable_run(&self, caller: &Caller, run: &str) -> Result<RunResult> {
        let run = self.show(caller, run).await?;
        let need = "the role `approve`, or the role `submit` and the name of the run's submitter";
        caller.only_if(caller.delivers(&run), need)?;
        let why = if run.submitter.is_none() {
            "was not submitted to a server. Deliver it where it was started"
        } else if !run.success && !run.status.went_to_review() {
            "is not verified, accepted or in need of review, so it is not delivered"
        } else {
            self.config.repos.admit(&run.repo.to_string_lossy(), caller)?;
            return Ok(run);
        };
        Err(Kind::Conflict.error(format!("run {} {why}", run.run_id)))
    }

    /// Blocks its thread.
    async fn open_steps(
        &self,
        caller: &Caller,
        run: &RunResult,
        state: &State,
    ) -> Result<Vec<Delivery>> {
        if !state.is_deliverable() {
            return Err(Kind::Conflict.error("the run has no finished work of an agent to deliver"));
        }
        let mut allowed = self.load_like(run, Table::new()).await?;
        caller.grant.narrow(&mut allowed)?;
        let mut steps = allowed.deliver.steps();
        steps.retain(|step| state.may_deliver_to(*step));
        Ok(steps)
    }

    /// As if the run had been submitted with these steps: its submitter's token must allow them,
    /// and its remote, branch and forges must still be the operator's.
    async fn require_right_to_deliver(&self, run: &str, settings: &Settings) -> Result<()> {
        let submitted = self.runs.as_submitted(run, settings).await?;
        self.require_no_loss(&Settings { deliver: settings.deliver.clone(), ..submitted }).await
    }
}
