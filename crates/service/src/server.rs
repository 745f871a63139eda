//! The life of the server.

use std::time::Duration;

use tokio::net::TcpListener;

use crate::{Service, api};

/// For the requests under way, once the runs have been left.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

impl Service {
    /// Serves until `stop`. Then it takes no connection, ends the streams, and returns once the
    /// runs under way have finished their present step and are back in the queue.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let app = api::router(&self);
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
        let http = axum::serve(listener, app)
            .with_graceful_shutdown(self.draining.clone().cancelled_owned());
        let (http, sweeper) =
            (tokio::spawn(http.into_future()), tokio::spawn(self.clone().sweep()));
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
