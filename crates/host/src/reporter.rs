//! Logging something in the middle of an effect.

use std::sync::Arc;

use donegate_core::run::{Input, Record};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};

use crate::network::Witness;

#[derive(Debug, thiserror::Error)]
#[error("the run has ended")]
pub struct RunEnded;

/// An input from an effect that is still under way.
pub struct Report {
    pub input: Input,
    pub answer: oneshot::Sender<Vec<Record>>,
}

/// The driver takes reports in the order in which they are made.
#[derive(Clone)]
pub struct Reporter(pub mpsc::Sender<Report>);

impl Reporter {
    /// Gives the records that followed, once they are stored.
    pub async fn report(&self, input: Input) -> Result<Vec<Record>, RunEnded> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Report { input, answer }).await;
        answered.await.map_err(|_| RunEnded)
    }

    pub fn witness(self) -> Witness {
        Arc::new(move |connection| {
            let reporter = self.clone();
            async move { reporter.report(Input::Connection(connection)).await.is_ok() }.boxed()
        })
    }
}
