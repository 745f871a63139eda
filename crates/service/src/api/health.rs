use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use donegate_host::network::listen::Peer;

use super::extract::Auth;
use crate::{Kind, Result, Service};

/// Check that the server is up and reaches its store
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
pub(super) async fn health(
    State(service): State<Service>,
    Extension(peer): Extension<Peer>,
) -> Result<&'static str> {
    let asked = peer.throttle(sqlx::query("SELECT 1").execute(service.database.pool())).await;
    // The cause may name hosts, and this caller has no token.
    asked.map(|_| "ok\n").map_err(|error| {
        tracing::error!(cause = %error, "the store does not answer");
        Kind::Unavailable.error("the store does not answer. See the server's log")
    })
}

/// Get the metrics, for Prometheus
#[utoipa::path(
    get, path = "/metrics",
    responses((status = 200, body = String, content_type = "application/openmetrics-text")),
)]
pub(super) async fn metrics(Auth(service, caller): Auth) -> Result<impl IntoResponse> {
    caller.only_if(caller.sees_all_repos(), "the role `view` for all repositories")?;
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let busy = service.pool.as_ref().map_or(0, |pool| pool.busy());
    let text = service.metrics.render(&service.runs.store, busy, service.streams.count()).await?;
    Ok(([(header::CONTENT_TYPE, format)], text))
}
