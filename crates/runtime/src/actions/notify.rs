//! Telling a person that a run waits for them.

use std::sync::Arc;
use std::time::Duration;

use donegate_core::run::{Input, State, Waiting};
use donegate_core::text::clip;
use donegate_host::process::Process;
use donegate_host::secrets::Secrets;
use serde_json::json;

use crate::execution::{Result, RunConfig};

/// The run cannot suspend, or ask in place, until the command has ended.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 1000;

pub(crate) fn notify(
    config: Arc<RunConfig>,
    state: &State,
    request: u32,
) -> impl Future<Output = Result<Input>> + use<> {
    let is_wanted = |it: &Waiting| Waiting::parse_id(&it.id).is_some_and(|(_, it)| it == request);
    let mut message = json!(state.waiting_on().into_iter().find(is_wanted));
    message["goal"] = json!(state.settings.goal);
    message["repo"] = json!(state.settings.repo);
    async move {
        let error = run_command(&config, format!("{message}\n").as_bytes()).await.err();
        Ok(Input::Notified { request, error })
    }
}

async fn run_command(config: &RunConfig, message: &[u8]) -> Result<(), String> {
    let (approvals, env) = (&config.settings.approvals, &config.env);
    let Some((line, folder)) = approvals.notify.clone().zip(approvals.folder.as_deref()) else {
        return Err("The notify command has no folder. Set `approvals.folder`.".into());
    };
    let ended = Process::new(line, folder, env, TIME_LIMIT).input(message).run().await;
    if ended.succeeded() {
        return Ok(());
    }
    Err(clip(&Secrets::among(env).redact(&ended.account("The notify command")), MAX_OUTPUT))
}
