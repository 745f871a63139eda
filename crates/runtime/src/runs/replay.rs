//! Which runs can be replayed, and with what settings.

use donegate_core::run::Worker;
use donegate_core::settings::Settings;

use super::{Result, RunError, Runs};
use crate::driver::{self, Options, Replayed};

impl Runs {
    pub async fn replay(&self, id: &str, options: Options) -> Result<Replayed> {
        let (records, last) = (self.store.records(id).await?, self.store.state(id).await?);
        let has_own_model = last.worker == Worker::Command && last.settings.agent.model.is_some();
        if has_own_model || last.worker == Worker::Program {
            return Err(RunError::WrongCall(format!(
                "run {id} cannot be replayed: its agent kept its own conversation, which the log does not hold"
            )));
        }
        let owner = format!("replay-{:012x}", fastrand::u64(..1 << 48));
        driver::replay(id, &records, self.config(&owner, &offline(&last.settings)), options).await
    }
}

/// The settings without any model or network.
fn offline(settings: &Settings) -> Settings {
    let mut offline = settings.clone();
    offline.agent = Default::default();
    offline.agent.command.clone_from(&settings.agent.command);
    offline.agent.preset.clone_from(&settings.agent.preset);
    offline.review = Default::default();
    offline.deliver = Default::default();
    offline.policy.network.clear();
    offline
}
