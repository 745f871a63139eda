//! Why a call gave no reply, and whether asking again can help.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use donegate_core::conversation::FaultKind;
use donegate_host::http;
use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::limits::Excess;
use super::{list, text};

/// Each message completes a sentence that starts with the model and its URL.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("fell silent")]
    Silent,
    #[error("broke off its reply: {0}")]
    Broken(String),
    #[error("ended its reply before the model had finished")]
    Unfinished,
    #[error("sent a reply that cannot be read: {0}")]
    Unreadable(String),
    #[error("sent {0}")]
    Excess(#[from] Excess),
    #[error("answered with a web page")]
    WebPage,
    #[error("dropped part of the request to fit a window of about {window} tokens")]
    Truncated { window: u64 },
    #[error("declined to answer: {0}")]
    Declined(String),
    #[error(transparent)]
    Refused(Box<ProviderError>),
}

impl From<ProviderError> for Problem {
    fn from(refusal: ProviderError) -> Self {
        let Some(code) = refusal.policy() else { return Self::Refused(Box::new(refusal)) };
        let explanation = refusal.error["misalignment"]["detailed_explanation"].as_str();
        let words = Vec::from_iter([code, &refusal.message].into_iter().chain(explanation));
        Self::Declined(words.join(": "))
    }
}

impl Problem {
    pub(crate) fn transport(error: reqwest::Error) -> Self {
        let error = error.without_url();
        if error.is_connect() {
            Self::Unreachable(http::root_cause(&error))
        } else if error.is_timeout() {
            Self::Silent
        } else {
            Self::Broken(http::root_cause(&error))
        }
    }

    pub(super) fn unreadable(error: impl ToString) -> Self {
        Self::Unreadable(error.to_string())
    }

    pub(crate) fn kind(&self) -> FaultKind {
        match self {
            Self::Unreachable(_) => FaultKind::Unreachable,
            Self::Silent | Self::Broken(_) | Self::Unfinished | Self::Unreadable(_) => {
                FaultKind::Cut
            }
            // A model that ran away once may well behave on a retry.
            Self::Excess(Excess::Calls | Excess::Depth) => FaultKind::Cut,
            Self::Excess(_) | Self::WebPage | Self::Declined(_) => FaultKind::Rejected,
            Self::Truncated { .. } => FaultKind::Overflow,
            Self::Refused(refusal) => refusal.kind(),
        }
    }
}

/// An error that the server stated, as an HTTP status or inside a reply.
#[derive(Debug, Default, thiserror::Error)]
#[error("answered {}: {message}", status.map_or("with an error".to_owned(), |s| s.to_string()))]
pub(crate) struct ProviderError {
    pub(crate) status: Option<u64>,
    error: Value,
    message: String,
    should_retry: Option<bool>,
    pub(crate) retry_after: Option<Duration>,
}

impl ProviderError {
    pub(crate) fn of_status(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let document = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body).trim()));
        // Gemini wraps its error in a list.
        let document = document.get(0).unwrap_or(&document);
        let mut refusal = Self::new(document.get("error").unwrap_or(document));
        if refusal.message.is_empty() {
            let reason = header("location").or(status.canonical_reason());
            reason.unwrap_or("no reason given").clone_into(&mut refusal.message);
        }
        let until = |date: &str| {
            let date = httpdate::parse_http_date(date).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        };
        Self {
            status: Some(status.as_u16().into()),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
            retry_after: (header("retry-after-ms").and_then(|value| seconds(value, 1e-3)))
                .or_else(|| {
                    header("retry-after").and_then(|v| seconds(v, 1.0).or_else(|| until(v)))
                })
                .or(refusal.retry_after),
            ..refusal
        }
    }

    /// The error in an event or document that came with HTTP 200, if there is one.
    pub(crate) fn inside(event: &Value) -> Option<Self> {
        let nested = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
        let is_error = event["type"] == "error" || event["object"] == "error";
        let error = nested.into_iter().find(|error| error.is_object() || !text(error).is_empty());
        error.or(is_error.then_some(event)).map(Self::new)
    }

    fn new(error: &Value) -> Self {
        let mut message = match [error, &error["message"]].into_iter().find_map(Value::as_str) {
            Some(message) => message.to_owned(),
            None => error.to_string(),
        };
        // OpenRouter reports the upstream provider's message here.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {raw}");
        }
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code));
        // Gemini gives its retry delay in a `RetryInfo`.
        let retry_after = list(&error["details"])
            .iter()
            .find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0));
        Self { status, error: error.clone(), message, retry_after, should_retry: None }
    }

    /// The code, if it says that the provider's policy forbids the request.
    fn policy(&self) -> Option<&str> {
        let is_busy = self.status.map(kind_of_status) == Some(FaultKind::Busy);
        let codes = [&self.error["code"], &self.error["type"]].map(text);
        codes.into_iter().find(|code| is_policy(code) && !is_busy)
    }

    fn kind(&self) -> FaultKind {
        let labels =
            [&self.error["details"]["error_code"], &self.error["code"], &self.error["type"]];
        let labelled = labels.into_iter().find_map(|label| kind_of_label(text(label)));
        let general = self.status.map(kind_of_status).or(labelled).unwrap_or(FaultKind::Busy);
        let kind = match labelled {
            Some(exact @ (FaultKind::Overflow | FaultKind::OutOfCredit)) => exact,
            // Read the message only for vague statuses: a rate limit speaks of token limits too.
            _ if general == FaultKind::Rejected || matches!(self.status, None | Some(500)) => {
                kind_of_words(&self.message).unwrap_or(general)
            }
            _ => general,
        };
        match (kind, self.should_retry) {
            (FaultKind::Overflow, _) => kind,
            (_, Some(true)) => FaultKind::Busy,
            (FaultKind::Busy, Some(false)) => FaultKind::Rejected,
            _ => kind,
        }
    }

    pub(crate) fn window(&self) -> Option<u64> {
        static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
            let before = r"[0-9] > |[0-9] tokens > |context length (?:is |of )?(?:only )?|limit of |model length of |allowed \(|context size \(";
            Regex::new(&format!("(?:{before})([0-9][0-9,]*)")).expect("the pattern is valid")
        });
        let named = || WINDOW.captures(&self.message)?[1].replace(',', "").parse().ok();
        self.error["n_ctx"].as_u64().or_else(named).filter(|window| *window > 0)
    }
}

fn seconds(value: &str, unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(value.parse::<f64>().ok()? * unit).ok()
}

/// Whether an error code or a finish reason says that the provider's content policy refused.
pub(super) fn is_policy(label: &str) -> bool {
    const PARTS: [&str; 9] = [
        "policy",
        "content_filter",
        "invalid_prompt",
        "refusal",
        "safety",
        "blocklist",
        "prohibited_content",
        "spii",
        "model_armor",
    ];
    PARTS.iter().any(|part| label.contains(part))
}

/// Whether a finish reason says that Gemini dropped the reply for an invalid tool call.
pub(super) fn is_broken_call(ending: &str) -> bool {
    ["malformed_", "function_call_filter", "unexpected_tool_call", "too_many_tool_calls"]
        .iter()
        .any(|part| ending.contains(part))
}

fn kind_of_status(status: u64) -> FaultKind {
    match status {
        401 | 403 | 407 => FaultKind::Unauthorized,
        402 => FaultKind::OutOfCredit,
        413 => FaultKind::Overflow,
        408 | 409 | 429 | 500.. => FaultKind::Busy,
        _ => FaultKind::Rejected,
    }
}

fn kind_of_label(label: &str) -> Option<FaultKind> {
    Some(match label {
        "context_length_exceeded" | "exceed_context_size_error" | "request_too_large" => {
            FaultKind::Overflow
        }
        "insufficient_quota" | "credit_balance_exhausted" => FaultKind::OutOfCredit,
        _ if ["spend_limit", "usage_limit", "billing_"].iter().any(|it| label.contains(it)) => {
            FaultKind::OutOfCredit
        }
        "authentication_error" | "permission_error" | "invalid_api_key" => FaultKind::Unauthorized,
        "rate_limit_error"
        | "rate_limit_exceeded"
        | "overloaded_error"
        | "api_error"
        | "timeout_error"
        | "server_error" => FaultKind::Busy,
        "not_found_error" | "model_not_found" | "data_residency_mismatch" => FaultKind::Rejected,
        _ if ["invalid_", "unsupported_", "image"].iter().any(|it| label.contains(it)) => {
            FaultKind::Rejected
        }
        _ => return None,
    })
}

/// Anthropic, vLLM and Gemini report these as a plain 400, with no error code to go by.
fn kind_of_words(message: &str) -> Option<FaultKind> {
    const PHRASES: [(&str, FaultKind); 11] = [
        ("prompt is too long", FaultKind::Overflow),
        ("input is too long", FaultKind::Overflow),
        ("exceed context limit", FaultKind::Overflow),
        ("maximum context length", FaultKind::Overflow),
        ("maximum model length", FaultKind::Overflow),
        ("context length is only", FaultKind::Overflow),
        ("exceeds the context window", FaultKind::Overflow),
        ("exceeds the maximum number of tokens", FaultKind::Overflow),
        ("credit balance is too low", FaultKind::OutOfCredit),
        ("api usage limit", FaultKind::OutOfCredit),
        ("api key not valid", FaultKind::Unauthorized),
    ];
    let message = message.to_lowercase();
    PHRASES.into_iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, kind)| kind)
}
