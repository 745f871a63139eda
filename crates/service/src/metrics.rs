//! Prometheus metrics. Labels never hold text from a caller or an agent.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use donegate_core::run::{Charge, Event};
use donegate_runtime::driver::{Update, Watcher};
use donegate_store::Store;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use serde_json::json;

use crate::{Kind, Result};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) submitted: Counter,
    pub(crate) queue_refusals: Counter,
    requests: Family<Labels, Counter>,
    latency: Histograms,
    runs: Family<Labels, Gauge>,
    queued: Gauge,
    busy: Gauge,
    streams: Gauge,
    endings: Family<Labels, Counter>,
    verdicts: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    cost: Counter<f64, AtomicU64>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("donegate");
        let it = &mut registry;
        let latency =
            Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8)));
        let help = "Time to the start of a reply";
        it.register("http_request_duration_seconds", help, latency.clone());
        Self {
            latency,
            requests: add(it, "http_requests", "Requests that were answered"),
            submitted: add(it, "runs_submitted", "Runs that this server has queued"),
            queue_refusals: add(it, "queue_refusals", "Calls that found the queue full"),
            runs: add(it, "runs", "Runs in the store"),
            queued: add(it, "runs_queued", "Runs that wait for a worker"),
            busy: add(it, "workers_busy", "Runs that this server is driving"),
            streams: add(it, "streams", "Open event streams"),
            endings: add(it, "runs_finished", "Runs that this server's workers have finished"),
            verdicts: add(it, "verdicts", "Verdicts of this server's workers"),
            tokens: add(it, "model_tokens", "Tokens that this server's workers have used"),
            cost: add(it, "model_cost_usd", "What those with a known price have cost"),
            registry,
        }
    }

    pub(crate) fn answered(&self, method: &str, route: &str, status: u16, time: Duration) {
        let mut labels = vec![("method", method.into()), ("route", route.into())];
        self.latency.get_or_create(&labels).observe(time.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }

    pub(crate) fn watcher(self: Arc<Self>) -> Watcher {
        Arc::new(move |update| {
            if let Update::Logged(records, _) = update {
                records.iter().for_each(|record| self.count(&record.event));
            }
        })
    }

    fn count(&self, event: &Event) {
        match event {
            Event::RunFinish { stop_reason, .. } => {
                self.endings.get_or_create(&vec![("stop_reason", stop_reason.to_string())]).inc();
            }
            Event::Verification { verification, .. } => {
                let verdict = json!(verification.verdict).as_str().unwrap_or_default().into();
                self.verdicts.get_or_create(&vec![("verdict", verdict)]).inc();
            }
            Event::ModelReply { charge, .. }
            | Event::ModelFault { charge, .. }
            | Event::ModelAbandon { charge, .. }
            | Event::GatewayReply { charge, .. }
            | Event::GatewayAbandon { charge, .. } => self.spend(charge),
            _ => {}
        }
    }

    fn spend(&self, Charge { tokens, cost_usd }: &Charge) {
        self.cost.inc_by(cost_usd.unwrap_or_default());
        for (kind, count) in [
            ("input", tokens.input),
            ("cache_read", tokens.cache_read),
            ("cache_write", tokens.cache_write),
            ("output", tokens.output),
        ] {
            self.tokens.get_or_create(&vec![("kind", kind.into())]).inc_by(count);
        }
    }

    /// In the OpenMetrics text format.
    pub(crate) async fn render(
        &self,
        store: &Store,
        busy: usize,
        streams: usize,
    ) -> Result<String> {
        let counts = store.counts().await?;
        // Set every status, so that one with no runs left reads 0 and not its last value.
        for status in [
            "verified",
            "needs_review",
            "accepted",
            "failed",
            "waiting",
            "running",
            "cancelled",
            "error",
        ] {
            let own = counts.iter().filter(|(counted, _)| counted == status);
            let count = own.map(|(_, count)| *count as i64).sum();
            self.runs.get_or_create(&vec![("status", status.into())]).set(count);
        }
        self.queued.set(store.queued().await? as i64);
        self.busy.set(busy as i64);
        self.streams.set(streams as i64);
        let mut text = String::new();
        encode(&mut text, &self.registry).map_err(|error| Kind::Unavailable.error(error))?;
        Ok(text)
    }
}
