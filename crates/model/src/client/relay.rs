//! Sends an outside agent's request to a model, for the gateway.

use bytes::Bytes;
use donegate_core::conversation::{FaultKind, ModelFault};
use donegate_core::settings::Api;
use donegate_host::http;
use donegate_host::secrets::Redactor;
use reqwest::Response;
use reqwest::header::{HeaderMap, HeaderValue};

use super::Client;
use crate::wire::limits::MAX_ERROR_BYTES;
use crate::wire::receive::read_up_to;
use crate::wire::{Problem, ProviderError};

/// A request as its sender wrote it.
#[derive(Clone)]
pub(crate) struct RelayedRequest {
    /// The format that it is in, which the model's endpoint serves.
    pub api: Api,
    /// The path below the base URL.
    pub route: String,
    pub query: Option<&'static str>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(crate) struct RelayError {
    pub fault: ModelFault,
    /// The provider's own answer and its body, without secrets, if it gave one.
    pub answer: Option<(Response, String)>,
}

impl RelayError {
    /// A provider that took the request and then fell silent may well bill for it.
    pub(crate) fn may_cost(&self) -> bool {
        self.answer.is_none() && self.fault.kind == FaultKind::Cut
    }
}

impl From<ModelFault> for Box<RelayError> {
    fn from(fault: ModelFault) -> Self {
        Self::new(RelayError { fault, answer: None })
    }
}

impl Client {
    /// Returns once a successful response has begun. Its body is still unread.
    pub(crate) async fn relay(&self, request: RelayedRequest) -> Result<Response, Box<RelayError>> {
        let sent = self.endpoint.relay(&self.settings, request).await;
        let mut response = sent.map_err(|error| self.fault(Problem::transport(error)))?;
        for value in response.headers_mut().values_mut() {
            let clean = self.redactions.redact_bytes(value.as_bytes());
            *value = clean.try_into().unwrap_or(HeaderValue::from_static(""));
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        if read_up_to(MAX_ERROR_BYTES, &mut response, &mut body).await.is_err() {
            // A truncated body could end in part of a secret, which redaction would miss.
            body.clear();
        }
        let fault = self
            .fault(ProviderError::of_status(response.status(), response.headers(), &body).into());
        let body =
            http::redact(&self.redactions.redact(&String::from_utf8_lossy(&body)), self.secrets());
        // An authentication error tends to quote the key's first and last characters.
        let is_fit = fault.kind != FaultKind::Unauthorized
            && !matches!(response.status().as_u16(), 401 | 403);
        Err(Box::new(RelayError {
            fault,
            answer: Some((response, if is_fit { body } else { String::new() })),
        }))
    }

    /// Takes this client's secrets out of a reply.
    pub(crate) fn redactor(&self) -> Redactor {
        self.redactions.redactor()
    }
}
