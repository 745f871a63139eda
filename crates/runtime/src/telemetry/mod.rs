//! OpenTelemetry traces. A background task reads them from the log, so a slow collector never holds
//! a run up, and a run that moves between machines is still one trace.

mod conventions;
mod spans;

use std::time::Duration;

use donegate_core::run::{Record, State};
use donegate_host::environment::{Environment, first_of};
use donegate_store::{Store, StoreError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanExporter as _;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::error::{Result, RunError};
use spans::Spans;

const ENDPOINTS: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
const PROTOCOLS: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

const INTERVAL: Duration = Duration::from_secs(1);
/// How long the end of a run waits for the collector.
const FLUSH: Duration = Duration::from_secs(3);
const EVENTS_AT_ONCE: usize = 128;

/// Exports the spans that end while one process drives a run.
pub(crate) struct Tracer {
    is_driven: watch::Sender<()>,
    exporting: JoinHandle<()>,
}

impl Tracer {
    /// `None` unless the variables name a collector. Earlier drivers exported the events in `state`.
    pub(crate) fn start(store: &Store, env: &Environment, state: &State) -> Result<Option<Self>> {
        let Some(exporter) = exporter(env)? else { return Ok(None) };
        let spans = Spans::new(&state.id, is(env, CONTENT, "true"));
        let mut tail = LogExporter { store: store.clone(), exporter, spans, exported: state.seq };
        let (is_driven, mut driven) = watch::channel(());
        let exporting = tokio::spawn(async move {
            let (mut is_last, mut has_failed) = (false, false);
            while !is_last {
                is_last = tokio::time::timeout(INTERVAL, driven.changed()).await.is_ok();
                if let Err(cause) = tail.catch_up().await
                    && !std::mem::replace(&mut has_failed, true)
                {
                    tracing::warn!(run = tail.spans.run(), "the trace is incomplete: {cause}");
                }
            }
        });
        Ok(Some(Self { is_driven, exporting }))
    }

    pub(crate) async fn finish(mut self) {
        drop(self.is_driven);
        if tokio::time::timeout(FLUSH, &mut self.exporting).await.is_err() {
            self.exporting.abort();
            tracing::warn!("the trace is incomplete: the collector did not take it in time");
        }
    }
}

/// Whether runs with these variables export their traces.
pub fn is_wanted(env: &Environment) -> bool {
    first_of(env, &ENDPOINTS).is_some()
        && !is(env, "OTEL_SDK_DISABLED", "true")
        && !is(env, "OTEL_TRACES_EXPORTER", "none")
}

/// Refuses variables with which no run could export its trace.
pub fn check(env: &Environment) -> Result<()> {
    exporter(env).map(drop)
}

/// The library reads the headers, the time-out and the resource from the process's own variables.
fn exporter(env: &Environment) -> Result<Option<SpanExporter>> {
    let Some((name, endpoint)) = first_of(env, &ENDPOINTS).filter(|_| is_wanted(env)) else {
        return Ok(None);
    };
    let refuse = |cause: &dyn std::fmt::Display| {
        RunError::WrongCall(format!(
            "cannot export traces: {cause}. Correct that, or set OTEL_TRACES_EXPORTER=none"
        ))
    };
    let protocol = match first_of(env, &PROTOCOLS) {
        None | Some((_, "http/protobuf")) => Protocol::HttpBinary,
        Some((_, "http/json")) => Protocol::HttpJson,
        Some((name, _)) => {
            return Err(refuse(&format!("{name} must be http/protobuf or http/json")));
        }
    };
    let endpoint = match name == ENDPOINTS[0] {
        true => endpoint.into(),
        false => format!("{}/v1/traces", endpoint.trim_end_matches('/')),
    };
    // Fails only when a provider is installed already, which serves as well.
    let _ = donegate_host::http::cryptography().install_default();
    let builder = SpanExporter::builder().with_http().with_protocol(protocol);
    let mut exporter = builder.with_endpoint(endpoint).build().map_err(|error| refuse(&error))?;
    let service = first_of(env, &["OTEL_SERVICE_NAME"]).map_or("donegate", |(_, name)| name);
    exporter.set_resource(&Resource::builder().with_service_name(service.to_owned()).build());
    Ok(Some(exporter))
}

fn is(env: &Environment, name: &str, value: &str) -> bool {
    first_of(env, &[name]).is_some_and(|(_, set)| set.eq_ignore_ascii_case(value))
}

struct LogExporter {
    store: Store,
    exporter: SpanExporter,
    spans: Spans,
    exported: u64,
}

impl LogExporter {
    async fn catch_up(&mut self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        loop {
            let (run, seq) = (self.spans.run(), self.spans.seq());
            let lines = self.store.lines_after(run, seq, EVENTS_AT_ONCE).await?;
            if lines.is_empty() {
                return Ok(());
            }
            let mut batch = Vec::new();
            for line in lines {
                let record: Record = serde_json::from_str(&line).map_err(StoreError::from)?;
                let ended = self.spans.observe(&record);
                batch.extend(ended.into_iter().filter(|_| record.seq > self.exported));
            }
            if !batch.is_empty() {
                self.exporter.export(batch).await?;
            }
        }
    }
}
