//! One run of an eval, and the ways to make it.

use std::sync::Arc;

use donegate_core::run::Resolution;
use donegate_core::settings::Settings;
use donegate_runtime::driver::{Asker, Options};
use donegate_runtime::runs::Runs;
use donegate_store::StoreError;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::Outcome;
use crate::Result;

/// How an arm does a task.
pub trait Mode: Send + Sync {
    /// The name is recorded, and an eval resumes only in the same mode.
    fn name(&self) -> &str;

    /// After a crash or an error, this is called again with the same trial id.
    fn run(&self, trial: Trial) -> LocalBoxFuture<'_, Result<Outcome>>;
}

/// An ordinary run, with the whole harness.
pub struct Harness;

impl Mode for Harness {
    fn name(&self) -> &str {
        "harness"
    }

    fn run(&self, trial: Trial) -> LocalBoxFuture<'_, Result<Outcome>> {
        trial.run().boxed_local()
    }
}

#[derive(Clone)]
pub struct Trial {
    pub runs: Runs,
    pub id: String,
    /// Delivery, notifications and automatic approvals have been removed.
    pub settings: Settings,
    /// These options meter the cost, stop with the eval, and deny every request.
    pub options: Options,
}

impl Trial {
    /// Starts the run, or takes it up where it was left.
    pub async fn run(self) -> Result<Outcome> {
        let Self { runs, id, settings, options } = self;
        match runs.store.result(&id).await {
            Ok(_) => runs.resume(&id, &[], options).await?,
            Err(StoreError::UnknownRun(_)) => {
                runs.start(settings, Options { id: Some(id.clone()), ..options }).await?
            }
            Err(error) => return Err(error.into()),
        };
        Outcome::read(&runs.store, &id).await
    }
}

/// The agent gets the same tools as in a real run, but every action needs a person's approval.
pub(super) fn confine(settings: &mut Settings, eval: &str, seed: u32) {
    settings.eval = Some(eval.into());
    // The folders around a task may hold solutions, and the suite's digest does not cover them.
    settings.workspace.alone = true;
    settings.deliver = Default::default();
    settings.approvals = Default::default();
    settings.actions.values_mut().for_each(|action| action.auto_approve.clear());
    settings.agent.seed = Some(seed);
    // Only where the model's `body` has a seed already, which shows that its server accepts one.
    for asked in settings.models.values_mut().filter_map(|model| model.body.get_mut("seed")) {
        *asked = seed.into();
    }
}

/// Denies every request.
pub fn nobody() -> Asker {
    Arc::new(|_| {
        let reason = Some("nobody is there to answer.".into());
        futures::future::ready(Some(Resolution::Denied { by: "the eval".into(), reason })).boxed()
    })
}
