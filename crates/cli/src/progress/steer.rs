//! Sends what a person types at a live run to its agent.

use std::io::{IsTerminal, stderr, stdin};
use std::sync::Arc;

use donegate_core::run::{RunResult, Steering};
use donegate_runtime::runs::Steered;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{HiddenSpinner, LiveView, keyboard};
use crate::client::{Server, server_address};
use crate::exit::Result;
use crate::invocation::Invocation;
use crate::print;

/// Does `work`, and listens to the terminal meanwhile. A message that is on its way when the work
/// ends still reaches the log.
pub(super) async fn during<T>(
    view: &Arc<LiveView>,
    invocation: &Invocation,
    work: impl Future<Output = T>,
) -> T {
    let ended = CancellationToken::new();
    if !(stdin().is_terminal() && stderr().is_terminal()) {
        ended.cancel();
    }
    let work = async {
        let outcome = work.await;
        ended.cancel();
        outcome
    };
    futures::future::join(work, Box::pin(listen(view, invocation, &ended))).await.0
}

async fn listen(view: &Arc<LiveView>, invocation: &Invocation, ended: &CancellationToken) {
    let (mut has_hinted, mut typing) = (false, None::<HiddenSpinner>);
    while ended.run_until_cancelled(sleep(keyboard::POLL)).await.is_some() {
        let runs = view.steerable.lock().clone();
        if runs.is_empty() || view.prompt.try_lock().is_err() {
            drop(typing.take());
            continue;
        }
        if !std::mem::replace(&mut has_hinted, true) {
            view.bar.suspend(|| print::note("To steer the agent, press Enter and type a message."));
        }
        let Some(text) = keyboard::entered() else { continue };
        let (text, was_typing) = (text.trim(), typing.take().is_some());
        if text.is_empty() && !was_typing {
            // The spinner would draw over the text.
            typing = Some(HiddenSpinner::begin(view.clone()));
            print::note("Type your message, or nothing to go back:");
        }
        for run in runs.iter().filter(|_| !text.is_empty()) {
            let news = send(run, text, invocation).await;
            let news = news.unwrap_or_else(|it| format!("Not sent: {}", it.message));
            view.bar.suspend(|| print::note(news));
        }
    }
}

/// Returns what to tell the person.
async fn send(run: &str, text: &str, invocation: &Invocation) -> Result<String> {
    if let Some(address) = server_address(invocation) {
        let server = Server::new(&address, &invocation.env)?;
        server.post::<RunResult>(&["runs", run, "continue"], &json!({ "text": text })).await?;
    } else {
        let message = Steering::Message { text: text.into(), by: Some(invocation.user()) };
        let runs = invocation.runs().await?;
        if let Steered::Claimed(log) = runs.steer(run, message).await? {
            log.close().await;
            return Ok(format!(
                "The run stopped first. `donegate resume {run}` acts on the message."
            ));
        }
    }
    Ok("Sent. The agent gets it at its next step or attempt.".into())
}
