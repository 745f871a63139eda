//! Sends an outside agent's request to a model, for the gateway.

use bytes::Bytes;
use donegate_core::conversation::{FaultKind, ModelFault};
use donegate_core::settings::Api;
use donegate_host::http;
use donegate_host::secrets::Redactor;
use reqwest::Response;
use reqwest::header::{HeaderMap, HeaderValue};

use super::Client;
use super::fault::{Problem, Refusal};
use super::limits::MOST_ERROR_BYTES;
use super::receive::read_up_to;

/// A request as its sender wrote it.
#[derive(Clone)]
pub struct Relayed {
    /// The format that it is in, which the model's endpoint serves.
    pub api: Api,
    /// The path below the base URL.
    pub route: String,
    pub query: Option<&'static str>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Failure {
    pub fault: ModelFault,
    /// The provider's own answer and its body, without secrets, if it gave one.
    pub answer: Option<(Response, String)>,
}

impl Failure {
    /// A provider that took the request and then fell silent may well bill for it.
    pub(crate) fn may_cost(&self) -> bool {
        self.answer.is_none() && self.fault.kind == FaultKind::Cut
    }
}

impl From<ModelFault> for Box<Failure> {
    fn from(fault: ModelFault) -> Self {
        Self::new(Failure { fault, answer: None })
    }
}

impl Client {
    /// Returns once a successful response has begun. Its body is still unread.
    pub(crate) async fn relay(&self, request: Relayed) -> Result<Response, Box<Failure>> {
        let sent = self.endpoint.relay(&self.settings, request).await;
        let mut response = sent.map_err(|error| self.fault(Problem::transport(error)))?;
        for value in response.headers_mut().values_mut() {
            let clean = self.known.redact_bytes(value.as_bytes());
            *value = clean.try_into().unwrap_or(HeaderValue::from_static(""));
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        if read_up_to(MOST_ERROR_BYTES, &mut response, &mut body).await.is_err() {
            // A truncated body could end in part of a secret, which redaction would miss.
            body.clear();
        }
        let fault =
            self.fault(Refusal::of_status(response.status(), response.headers(), &body).into());
        let body =
            http::redact(&self.known.redact(&String::from_utf8_lossy(&body)), self.secrets());
        // An authentication error tends to quote the key's first and last characters.
        let is_fit = fault.kind != FaultKind::Unauthorized
            && !matches!(response.status().as_u16(), 401 | 403);
        Err(Box::new(Failure {
            fault,
            answer: Some((response, if is_fit { body } else { String::new() })),
        }))
    }

    /// Takes this client's secrets out of a reply.
    pub fn redactor(&self) -> Redactor {
        self.known.redactor()
    }

    pub(super) fn fault(&self, problem: Problem) -> ModelFault {
        problem.into_fault(&self.settings, &self.endpoint)
    }
}
