use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use donegate_core::run::Input;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Attempt;
use crate::driver::{Bench, Brief, Facts};
use crate::runs::RunError;

type Outcome = Result<Claim, Box<dyn std::error::Error + Send + Sync>>;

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

pub trait AnyAgent: Send + Sync {
    fn boxed_attempt<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome>;
}

impl<A: Agent> AnyAgent for A {
    fn boxed_attempt<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome> {
        self.attempt(attempt).boxed()
    }
}

pub(crate) async fn attempt(
    bench: Arc<Bench>,
    facts: Facts,
    brief: Brief,
) -> Result<Input, RunError> {
    let agent = bench.options.agent.clone().ok_or_else(|| RunError::lacks("agent"))?;
    let attempt = Attempt::new(bench.desk(&facts).await?, bench, brief);
    let outcome = AssertUnwindSafe(async { agent.boxed_attempt(&attempt).await }).catch_unwind();
    let (summary, gave_up) = match outcome.await.unwrap_or_else(|_| Err("it panicked".into())) {
        Ok(Claim::Finished(summary)) => (summary, false),
        Ok(Claim::GaveUp(reason)) => (reason, true),
        Err(error) => return Err(RunError::Agent(error.to_string())),
    };
    Ok(Input::AgentExited { summary, exit_code: None, gave_up })
}
