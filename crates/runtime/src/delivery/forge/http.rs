//! One request to a forge, within its rate limits.

use std::time::{Duration, SystemTime};

use donegate_core::text::one_line;
use donegate_host::http::{redact, root_cause};
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{Forge, Query};
use crate::delivery::error::{DeliveryError, Result};

pub(super) const TIME_LIMIT: Duration = Duration::from_mins(1);
const TRIES: u32 = 3;
const RETRY: Duration = Duration::from_millis(500);
/// The wait that GitHub's docs ask for when a response names no time.
const USUAL_WAIT: Duration = Duration::from_mins(1);
/// For a longer wait the action fails, so that no process has to stay alive for it.
const LONGEST_WAIT: Duration = Duration::from_mins(2);
const MAX_BYTES: usize = 32 << 20;

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Forge {
    /// An unanswered write is not retried here, since only a later query can tell if it was served.
    pub(super) async fn ask(&self, query: Query) -> Result<Value> {
        let mut tries = 0;
        loop {
            tries += 1;
            let answer = self.send(&query).await;
            let wait = match &answer {
                Ok(answer) if answer.status < 500 => answer.rate_limit(),
                _ => (query.method == Method::GET).then(|| RETRY * tries),
            };
            match wait.filter(|wait| tries < TRIES && *wait <= LONGEST_WAIT) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return self.parse(&query, answer?),
            }
        }
    }

    async fn send(&self, Query { method, path, fields }: &Query) -> Result<Answer> {
        let url = Url::parse(&format!("{}/{path}", self.dialect.api(&self.site)));
        let mut url = url.map_err(|error| self.unreachable(&error.to_string()))?;
        let query = fields.as_object().filter(|_| method == Method::GET);
        for (name, value) in query.into_iter().flatten() {
            url.query_pairs_mut().append_pair(name, value.as_str().unwrap_or_default());
        }
        let mut request = self.client.request(method.clone(), url);
        let token = self.token.as_ref().map(ExposeSecret::expose_secret);
        for (name, value) in self.dialect.headers(token) {
            request = request.header(name, value);
        }
        let request = if method == Method::GET { request } else { request.json(fields) };
        let lost = |error: reqwest::Error| self.unreachable(&root_cause(&error));
        let (mut response, mut body) = (request.send().await.map_err(lost)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            body.extend(chunk);
            if body.len() > MAX_BYTES {
                return Err(self.unreachable("its answer is over 32 MiB"));
            }
        }
        Ok(Answer { status: response.status().as_u16(), headers: response.headers().clone(), body })
    }

    fn parse(&self, query: &Query, answer: Answer) -> Result<Value> {
        let body = serde_json::from_slice::<Value>(&answer.body);
        let (status, variable) = (answer.status, &self.token_variable);
        let advice = match (status, answer.rate_limit()) {
            (200..=299, _) => return body.map_err(|_| self.unreachable("its answer is not JSON")),
            (500.., _) => {
                return Err(self.unreachable(&format!("it failed with the status {status}")));
            }
            (_, Some(wait)) => {
                format!("That is its rate limit. Try again in {}", humantime::format_duration(wait))
            }
            (300..=399, _) => {
                "The project has moved, or the forge's `url` is wrong. Use the present address"
                    .into()
            }
            (401 | 403 | 404, _) if self.token.is_none() => {
                format!("Check the address, and export {variable} if it is private")
            }
            (401, _) => format!("Put a valid token in {variable}"),
            (403 | 404, _) if query.method != Method::GET => format!(
                "The token in {variable} may not write a {} there. Use one with {}",
                self.dialect.noun(),
                self.dialect.right_to_write()
            ),
            (403 | 404, _) => {
                format!("Check the address, and what the token in {variable} may do there")
            }
            _ => "Put that right, and try again".into(),
        };
        let message = redact(&error_message(&body.unwrap_or_default()), self.token.as_slice());
        let message = one_line(&message, 500);
        Err(DeliveryError::Refused { forge: self.name(), status, message, advice })
    }

    pub(super) fn name(&self) -> String {
        self.site.origin().ascii_serialization()
    }

    pub(super) fn unreachable(&self, cause: &str) -> DeliveryError {
        DeliveryError::Unreachable { forge: self.name(), cause: cause.into() }
    }
}

impl Answer {
    /// How long to wait, if this is a rate limit. GitHub may signal one with the status 403.
    fn rate_limit(&self) -> Option<Duration> {
        let text = |name: &str| self.headers.get(name)?.to_str().ok();
        let seconds = |name| text(name)?.parse().ok().map(Duration::from_secs);
        let left = |at: SystemTime| at.duration_since(SystemTime::now()).unwrap_or_default();
        let until = |at| Duration::from_secs(left(at).as_secs() + 1);
        let reset = |name| SystemTime::UNIX_EPOCH.checked_add(seconds(name)?).map(until);
        let date = || httpdate::parse_http_date(text("retry-after")?).ok().map(until);
        let spent =
            || reset("x-ratelimit-reset").filter(|_| text("x-ratelimit-remaining") == Some("0"));
        let named = seconds("retry-after").or_else(date).or_else(spent);
        match self.status {
            403 => named,
            429 => Some(named.or_else(|| reset("ratelimit-reset")).unwrap_or(USUAL_WAIT)),
            _ => None,
        }
    }
}

/// The words in an error body, which may be a string, a list, or a table by field.
fn error_message(body: &Value) -> String {
    let words = |value: &Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other["message"].as_str().map_or_else(|| other.to_string(), Into::into)),
    };
    let parts = ["message", "errors", "error", "error_description"].map(|name| &body[name]);
    let parts = parts
        .into_iter()
        .flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    let said = parts.filter_map(words).collect::<Vec<_>>().join("; ");
    if said.is_empty() { "no reason was given".into() } else { said.trim_end_matches('.').into() }
}
