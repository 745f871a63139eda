//! The life of the server.

use std::time::Duration;

use donegate_host::network::listen;
use tokio::net::TcpListener;

use crate::{Service, api};

/// For the requests under way, once the runs have been left.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

impl Service {
    /// Serves until `stop`. Then it takes no connection, ends the streams, and returns once the
    /// runs under way have finished their present step and are back in the queue.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let http = listen::serve(listener, api::router(&self), self.draining.clone());
        let (http, sweeper) = (tokio::spawn(http), tokio::spawn(self.clone().sweep()));
        stop.await;
        tracing::info!("draining");
        self.draining.cancel();
        sweeper.abort();
        if let Some(pool) = &self.pool {
            pool.idle().await;
        }
        self.evals.idle().await;
        drop(tokio::time::timeout(LAST_REQUESTS, http).await);
        tracing::info!("stopped");
    }
}
