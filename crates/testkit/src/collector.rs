//! An OTLP endpoint on loopback that keeps what it is sent.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use serde_json::{Value, json};

use crate::http::{self, Incoming, Outgoing};

/// Decodes traces as protobuf, with OTLP's official definitions.
pub struct Collector {
    /// For `OTEL_EXPORTER_OTLP_ENDPOINT`.
    pub url: String,
    spans: Arc<Mutex<Vec<Value>>>,
}

impl Collector {
    /// Answers every request with this HTTP status.
    pub fn answering(status: u16) -> Self {
        let (listener, address) = http::listen();
        let spans = Arc::<Mutex<Vec<Value>>>::default();
        let kept = spans.clone();
        let answer = move |request: Incoming| {
            assert_eq!(request.path, "/v1/traces");
            let sent = ExportTraceServiceRequest::decode(&*request.body).expect("protobuf");
            let scopes = sent.resource_spans.into_iter().flat_map(|it| it.scope_spans);
            kept.lock().extend(scopes.flat_map(|it| it.spans).map(flat));
            let content_type = "application/x-protobuf".into();
            Some(Outgoing { status, content_type, ..Outgoing::default() })
        };
        http::serve(listener, || true, answer);
        Self { url: format!("http://{address}"), spans }
    }

    /// Takes the spans so far, in OTLP's JSON, with each attribute's value as a field of its own.
    pub fn take(&self) -> Vec<Value> {
        std::mem::take(&mut self.spans.lock())
    }
}

fn flat(span: Span) -> Value {
    let mut span = json!(span);
    for attribute in span["attributes"].take().as_array().into_iter().flatten() {
        let value = attribute["value"].as_object().and_then(|it| it.values().next());
        span[attribute["key"].as_str().expect("a key")] = json!(value);
    }
    span
}
