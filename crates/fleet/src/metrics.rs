//! A worker's `/healthz` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Default)]
pub(crate) struct Metrics {
    pub(crate) busy: Gauge,
    pub(crate) events: Counter,
    drives: Family<[(&'static str, String); 1], Counter>,
}

impl Metrics {
    pub(crate) fn count(&self, ending: &str) {
        self.drives.get_or_create(&[("ending", ending.into())]).inc();
    }

    pub(crate) fn routes(&self, slots: u16, leave: CancellationToken) -> Router {
        let mut registry = Registry::with_prefix("donegate_worker");
        let slots = ConstGauge::new(i64::from(slots));
        registry.register("slots", "Runs that it can drive at once", slots);
        registry.register("busy_slots", "Runs that it drives now", self.busy.clone());
        registry.register("drives", "Turns at a run, by how they ended", self.drives.clone());
        registry.register("events", "Events that it has logged", self.events.clone());
        let registry = Arc::new(registry);
        let metrics = async move || {
            let mut text = String::new();
            let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
            encoded.expect("a string takes any text");
            ([(header::CONTENT_TYPE, OPEN_METRICS)], text)
        };
        let health = async move || match leave.is_cancelled() {
            true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
            false => (StatusCode::OK, "ok\n"),
        };
        Router::new().route("/healthz", get(health)).route("/metrics", get(metrics))
    }
}
