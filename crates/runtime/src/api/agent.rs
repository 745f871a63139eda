use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use donegate_core::run::Input;
use futures::FutureExt;

use super::Attempt;
use crate::driver::{Options, ProgramAgent};

/// An agent of your own. Its code runs in your process; what it reads, writes and runs through
/// the [`Attempt`] stays in the sandbox.
pub trait Agent: Send + Sync + 'static {
    /// Works on the task once. The future is dropped if the run is cancelled or out of time.
    /// An error or a panic ends the run with the status `error`.
    fn attempt(
        &self,
        attempt: &Attempt,
    ) -> impl Future<Output = Result<Claim, Box<dyn std::error::Error + Send + Sync>>> + Send;
}

/// How an agent ends an attempt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Claim {
    /// Asks for verification. The summary is logged, and counts for nothing.
    Finished(String),
    /// Ends the run, with this reason.
    GaveUp(String),
}

pub(super) fn options_with(agent: impl Agent) -> Options {
    let agent = Arc::new(agent);
    let agent: ProgramAgent = Arc::new(move |it| attempt(agent.clone(), Attempt(it)).boxed());
    Options { agent: Some(agent), ..Options::default() }
}

async fn attempt(agent: Arc<impl Agent>, attempt: Attempt) -> Result<Input, String> {
    let outcome = AssertUnwindSafe(async { agent.attempt(&attempt).await }).catch_unwind();
    let (summary, gave_up) = match outcome.await.unwrap_or_else(|_| Err("it panicked".into())) {
        Ok(Claim::Finished(summary)) => (summary, false),
        Ok(Claim::GaveUp(reason)) => (reason, true),
        Err(error) => return Err(error.to_string()),
    };
    Ok(Input::AgentExited { summary, exit_code: None, gave_up })
}
