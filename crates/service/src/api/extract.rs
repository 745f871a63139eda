//! Request extractors that reject bad input with the API's usual JSON error.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Extensions, HeaderMap, StatusCode, header};
use donegate_host::network::listen::Peer;
use serde::de::DeserializeOwned;

use crate::{Caller, Error, Kind, Result, Service};

pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The service, and the holder of the request's bearer token.
pub(super) struct Auth(pub Service, pub Caller);

impl FromRequestParts<Service> for Auth {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self> {
        let field = parts.headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        let bearer = field.and_then(|it| it.split_once(' '));
        let (_, secret) = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                Kind::Unauthenticated.error("there is no token. Send `Authorization: Bearer TOKEN`")
            })?;
        let peer = peer(&parts.extensions)?;
        let caller = peer.throttle(service.authenticate(secret)).await;
        peer.set_authenticated(caller.is_ok());
        let caller = caller?;
        tracing::Span::current().record("caller", &caller.name);
        Ok(Self(service.clone(), caller))
    }
}

pub(crate) fn peer(extensions: &Extensions) -> Result<Peer> {
    let peer = extensions.get().cloned();
    peer.ok_or_else(|| Kind::Unavailable.error("donegate has a bug. Please report it"))
}

/// A JSON body; an empty one is `{}`. `Content-Type` is not checked, because bearer tokens already
/// rule out cross-site requests.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Service> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, service: &Service) -> Result<Self> {
        let bytes = tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, service)).await;
        let bytes =
            bytes.map_err(|_| Kind::TooSlow.error("the body took over 30 s. Send it again"))?;
        let bytes = bytes.map_err(|error| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Kind::TooLarge
                .error("the body is over the limit of 1 MiB. Move long text into the repository"),
            _ => Kind::Malformed.error(error.body_text()),
        })?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let json = if json.is_empty() { b"{}".as_slice() } else { json };
        if !json.starts_with(b"{") {
            return Err(Kind::Malformed.error("the body is no JSON object. Send one, in UTF-8"));
        }
        serde_json::from_slice(json).map(Self).map_err(|error| {
            let kind = if error.is_data() { Kind::Invalid } else { Kind::Malformed };
            kind.error(format!("the body is not valid: {error}. See /openapi.json"))
        })
    }
}

pub(super) struct PathParams<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Service> for PathParams<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self> {
        let read = extract::Path::from_request_parts(parts, service).await;
        read.map(|it| Self(it.0)).map_err(|error| malformed(&error.body_text()))
    }
}

pub(super) struct QueryParams<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Service> for QueryParams<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self> {
        let read = extract::Query::try_from_uri(&parts.uri);
        read.map(|it| Self(it.0)).map_err(|error| malformed(&error.body_text()))
    }
}

pub(super) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let text = headers.get(name).map(|value| std::str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| malformed(&format!("`{name}` is not UTF-8")))
}

pub(super) fn malformed(cause: &str) -> Error {
    Kind::Malformed.error(format!("{cause}. See /openapi.json"))
}
