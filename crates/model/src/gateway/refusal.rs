//! The errors that the gateway itself answers with.

use donegate_host::network::serve::{self, Answer};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use serde_json::json;

use super::request::MAX_BODY_BYTES;
use crate::wire::limits::MAX_VALUES;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("`{0}` is not served. The gateway passes only requests for a model's reply")]
    Route(String),
    #[error("the request lacks this attempt's token. Send the key from the API's usual variable")]
    Token,
    #[error("the request is malformed: {0}")]
    Malformed(String),
    #[error("the request is larger than {} MiB. Send less", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the request has more than {MAX_VALUES} JSON values. Send less")]
    TooManyValues,
    #[error("the request did not arrive in time. Send it again")]
    Stalled,
    #[error("too many large requests are open. Try again shortly")]
    Crowded,
    #[error("the run has no model `{asked}` with this API. It has {served}")]
    Model { asked: String, served: String },
    #[error("`{0}` would let the provider spend what the run cannot meter. Leave it out")]
    Unmetered(String),
    #[error(
        "`{0}` runs at the provider, beyond the sandbox and `policy.network`. Leave it out, or set \
         `agent.provider_tools`"
    )]
    ProviderTool(String),
    #[error("the attempt is over, or its budget is spent")]
    Over,
}

impl Refusal {
    pub(super) fn answer(&self) -> Answer {
        let status = match self {
            Self::Route(_) => StatusCode::NOT_FOUND,
            Self::Token => StatusCode::UNAUTHORIZED,
            Self::Malformed(_) | Self::Unmetered(_) | Self::ProviderTool(_) => {
                StatusCode::BAD_REQUEST
            }
            Self::TooLarge | Self::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Crowded => StatusCode::SERVICE_UNAVAILABLE,
            Self::Model { .. } => StatusCode::FORBIDDEN,
            Self::Over => StatusCode::PAYMENT_REQUIRED,
        };
        let mut answer = error(status, &self.to_string());
        if !matches!(self, Self::Stalled | Self::Crowded) {
            answer.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        answer
    }
}

/// An error response in a form that the SDKs of all three vendors can read.
pub(super) fn error(status: StatusCode, message: &str) -> Answer {
    let error = json!({"type": "gateway_error", "message": format!("donegate: {message}")});
    let body = json!({"type": "error", "error": error});
    serve::response(status, "application/json", body.to_string())
}
