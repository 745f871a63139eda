//! Reads a form. Its fields are available only after the CSRF check has passed.

use std::collections::BTreeMap;

use axum::Form;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::sessions::Secret;
use crate::api::BODY_TIMEOUT;
use crate::{Kind, Result};

#[derive(Clone, Default)]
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
