//! Logging something in the middle of an effect.

use std::sync::Arc;

use donegate_core::run::{Input, Record};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};

use crate::network::Witness;
use crate::runs::{Result, RunError};

/// An input from an effect that is still under way.
pub(crate) struct Report {
    pub(super) input: Input,
    pub(super) answer: oneshot::Sender<Vec<Record>>,
}

/// The driver takes reports in the order in which they are made.
#[derive(Clone)]
pub(crate) struct Reporter(pub(super) mpsc::Sender<Report>);

impl Reporter {
    /// Gives the records that followed, once they are stored.
    pub(crate) async fn report(&self, input: Input) -> Result<Vec<Record>> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Report { input, answer }).await;
        answered.await.map_err(|_| RunError::Agent("the run has ended".into()))
    }

    pub(super) fn witness(self) -> Witness {
        Arc::new(move |connection| {
            let reporter = self.clone();
            async move { reporter.report(Input::Connection(connection)).await.is_ok() }.boxed()
        })
    }
}
