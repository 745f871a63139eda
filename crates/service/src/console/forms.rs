//! Reads a form. Its fields are available only after the CSRF check has passed.

use std::collections::BTreeMap;

use axum::Form;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode};
use donegate_core::digest::Digest;
use serde::Serialize;
use serde_json::{Number, Value, json};
use subtle::ConstantTimeEq;

use super::sessions::Secret;
use crate::api::BODY_TIMEOUT;
use crate::{Kind, Result};

#[derive(Clone, Default, Serialize)]
pub(super) struct Fields(BTreeMap<String, String>);

impl Fields {
    /// `secret` is that of the cookie which the form was made for.
    pub(super) async fn of(request: Request, secret: Option<&Secret>) -> Result<Self> {
        let forged = || {
            Kind::Forbidden.error(
                "nothing was done, since the form is out of date or came from another site. Allow \
                 cookies, reload its page and send it again",
            )
        };
        let secret = secret.filter(|_| is_same_origin(request.headers())).ok_or_else(forged)?;
        let form = tokio::time::timeout(BODY_TIMEOUT, Form::from_request(request, &())).await;
        let form = form.map_err(|_| Kind::TooSlow.error("the form took over 30 s. Send it again"));
        let Form(fields) = form?.map_err(|error| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Kind::TooLarge.error("the form is too large. Say it in a few lines")
            }
            _ => forged(),
        })?;
        let fields = Self(fields);
        let is_ours = fields.get("csrf").as_bytes().ct_eq(secret.csrf().as_bytes());
        bool::from(is_ours).then_some(fields).ok_or_else(forged)
    }

    /// Empty if it is missing. A browser sends every line break as CRLF.
    pub(super) fn get(&self, name: &str) -> String {
        self.0.get(name).map_or_else(String::new, |value| value.replace("\r\n", "\n"))
    }

    /// `None` if it is blank.
    pub(super) fn given(&self, name: &str) -> Option<String> {
        let text = self.get(name);
        Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|it| !it.is_empty())
    }

    pub(super) fn lines(&self, name: &str) -> Vec<String> {
        let text = self.get(name);
        text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect()
    }

    /// Equal only if one form of one page is sent to `place` again, unchanged. Each form has its
    /// own `once`, and its `csrf` ties it to a session.
    pub(super) fn identity(&self, place: &str) -> Option<Digest> {
        self.0.contains_key("once").then(|| Digest::of_json(json!([place, self.0])))
    }
}

/// What is no number stays text, for the settings to take as a duration or to refuse by its key.
pub(super) fn number_or_text(text: String) -> Value {
    match text.parse::<Number>() {
        Ok(number) => Value::Number(number),
        Err(_) => Value::String(text),
    }
}

/// `SameSite` is not enough: a page on another port of this host is the same site.
fn is_same_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        // Over plain HTTP beyond loopback, a browser sends only this.
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"))
        }
        (None, None) => true,
    }
}
