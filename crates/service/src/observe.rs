//! A log line and a measurement for every request.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use donegate_store::Store;
use tracing::Instrument;

use crate::Service;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Records the route's pattern and not the path, so that no text from a caller is kept.
pub(crate) async fn observe(
    State(service): State<Service>,
    request: Request,
    next: Next,
) -> Response {
    let (began, id) = (Instant::now(), Store::new_id());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    let method = METHODS.into_iter().find(|it| request.method() == *it).unwrap_or("other");
    let span = tracing::info_span!("request", id, caller = tracing::field::Empty);
    let mut response = next.run(request).instrument(span.clone()).await;
    let (status, time) = (response.status().as_u16(), began.elapsed());
    service.metrics.answered(method, route, status, time);
    let ms = time.as_millis() as u64;
    span.in_scope(|| match method == "GET" && status < 400 {
        true => tracing::debug!(method, route, status, ms, "answered"),
        false => tracing::info!(method, route, status, ms, "answered"),
    });
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    if let Ok(id) = id.parse() {
        headers.insert("x-request-id", id);
    }
    response
}
