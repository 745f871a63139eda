//! Lets an effect append to the run's log while it is still under way.

use std::sync::Arc;

use donegate_core::run::{Input, Record};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};

use crate::network::Observer;

#[derive(Debug, thiserror::Error)]
#[error("the run has ended")]
pub struct RunEnded;

/// An input from an effect that is still under way.
pub struct Report {
    pub input: Input,
    pub answer: oneshot::Sender<Vec<Record>>,
}

/// Sends reports to the driver, which logs them in the order in which they were sent.
#[derive(Clone)]
pub struct Reporter(pub mpsc::Sender<Report>);

impl Reporter {
    /// Returns the records that `input` produced, once they are stored.
    pub async fn report(&self, input: Input) -> Result<Vec<Record>, RunEnded> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Report { input, answer }).await;
        answered.await.map_err(|_| RunEnded)
    }

    pub fn observer(self) -> Observer {
        Arc::new(move |connection| {
            let reporter = self.clone();
            async move { reporter.report(Input::Connection(connection)).await.is_ok() }.boxed()
        })
    }
}
