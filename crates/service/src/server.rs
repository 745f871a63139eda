//! Starting and stopping the HTTP server.

use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use donegate_host::network::listen;
use tokio::net::TcpListener;

use crate::{Service, api, console, observe};

/// How long open requests may take to finish, once the runs are back in the queue.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

impl Service {
    /// Serves until `stop`. Then it accepts no connection, ends the streams, and returns once the
    /// live runs have finished their current step and are back in the queue.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let router = api::router()
            .merge(console::router(&self))
            .with_state(self.clone())
            .layer(DefaultBodyLimit::max(api::MAX_BODY_BYTES))
            .layer(from_fn_with_state(self.clone(), observe::observe));
        let http = listen::serve(listener, router, self.draining.clone());
        let (http, sweeper) = (tokio::spawn(http), tokio::spawn(self.clone().sweep()));
        stop.await;
        tracing::info!("draining");
        self.draining.cancel();
        sweeper.abort();
        if let Some(pool) = &self.pool {
            pool.idle().await;
        }
        self.evals.idle().await;
        drop(tokio::time::timeout(SHUTDOWN_GRACE, http).await);
        tracing::info!("stopped");
    }
}
