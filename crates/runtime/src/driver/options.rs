//! What the caller of a run brings beside its settings.

use std::sync::Arc;

use donegate_core::agent::ModelCall;
use donegate_core::conversation::Request;
use donegate_core::digest::Digest;
use donegate_core::run::{Input, Record, Resolution, State, Waiting};
use donegate_core::verdict::Progress;
use donegate_model::Outcome;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::agent::AttemptContext;

#[derive(Clone, Default)]
pub struct Options {
    /// The id for a new run, from a caller that must find it again after a crash.
    pub id: Option<String>,
    pub watcher: Option<Watcher>,
    /// The person whom the log names for a cancellation, or for a fork's message.
    pub by: Option<String>,
    pub cancel: CancellationToken,
    /// Lets the running effects finish, and then leaves the run for another process to take.
    pub leave: CancellationToken,
    /// With no asker, a request for approval suspends the run.
    pub asker: Option<Asker>,
    /// Answers in place of every model.
    pub script: Option<Script>,
    pub agent: Option<ProgramAgent>,
    /// The base for a run that has none yet, in place of a new copy of the source.
    pub base: Option<Digest>,
}

impl Options {
    pub(crate) fn show(&self, update: Update) {
        if let Some(watcher) = &self.watcher {
            watcher(update);
        }
    }
}

pub type Watcher = Arc<dyn Fn(Update) + Send + Sync>;
/// Puts a request to a person who is present. `None` leaves it for later.
pub type Asker = Arc<dyn Fn(Waiting) -> BoxFuture<'static, Option<Resolution>> + Send + Sync>;
pub type Script = Arc<dyn Fn(&ModelCall, &Request) -> Outcome + Send + Sync>;
/// Makes one attempt with a Rust program's own agent.
pub type ProgramAgent =
    Arc<dyn Fn(AttemptContext) -> BoxFuture<'static, Result<Input, String>> + Send + Sync>;

/// Progress of a running run. Only `Logged` is stored.
pub enum Update<'a> {
    /// New records, and the state after them.
    Logged(&'a [Record], &'a State),
    Verifying(Progress),
    /// The last line that a command agent printed.
    Printed(&'a str),
}
