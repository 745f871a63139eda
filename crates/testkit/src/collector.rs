//! An OTLP endpoint on loopback that keeps what it is sent.

use std::io::BufReader;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};

use crate::socket::{self, Outgoing};
use crate::turn::Delivery;

/// Decodes traces as protobuf, with OTLP's official definitions.
pub struct Collector {
    /// For `OTEL_EXPORTER_OTLP_ENDPOINT`.
    pub url: String,
    spans: Arc<Mutex<Vec<Value>>>,
}

impl Collector {
    /// Answers every request with this HTTP status.
    pub fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let spans = Arc::<Mutex<Vec<Value>>>::default();
        let kept = spans.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let mut connection = BufReader::new(connection);
                let Ok(request) = socket::read(&mut connection) else { continue };
                assert_eq!(request.path, "/v1/traces");
                let sent = ExportTraceServiceRequest::decode(&*request.body).expect("protobuf");
                let scopes = sent.resource_spans.into_iter().flat_map(|it| it.scope_spans);
                kept.lock().expect("no panic").extend(scopes.flat_map(|it| it.spans).map(flat));
                let answer = Outgoing {
                    status,
                    content_type: "application/x-protobuf".into(),
                    headers: vec![("Connection".into(), "close".into())],
                    content: String::new(),
                    ending: String::new(),
                    delivery: Delivery::Whole,
                };
                let _ = socket::write(connection.get_ref(), answer);
            }
        });
        Self { url, spans }
    }

    /// Takes the spans so far, in OTLP's JSON, with each attribute's value as a field of its own.
    pub fn take(&self) -> Vec<Value> {
        std::mem::take(&mut self.spans.lock().expect("no panic"))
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
