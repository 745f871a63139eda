//! Where a model's requests go, and the headers that they carry.

use std::time::Duration;

use donegate_core::settings::{Api, ModelSettings};
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::http::{self, Route, RouteError};
use super::{DEFAULT_IDLE_TIMEOUT, Env, catalog, format, variable};

#[derive(Debug, thiserror::Error)]
pub enum ModelSetupError {
    #[error("the variable {variable} is empty or not set. Export it with {purpose}")]
    MissingVariable { variable: String, purpose: String },
    #[error("`{0}` is not a valid header name. Use letters, digits and hyphens")]
    HeaderName(String),
    #[error("the value for the header `{0}` has a line break or control character. Remove it")]
    HeaderValue(String),
    #[error(transparent)]
    Route(#[from] RouteError),
}

#[derive(Clone, Debug)]
pub(super) struct Endpoint {
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    pub(super) idle_timeout: Duration,
    pub(super) secrets: Vec<SecretString>,
}

impl Endpoint {
    pub(super) fn new(
        settings: &ModelSettings,
        env: &Env,
        key: Option<SecretString>,
    ) -> Result<Self, ModelSetupError> {
        let url = url_of(settings)?;
        let mut secrets = Vec::from_iter(key.clone());
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in format::of(settings.api).headers() {
            set(&mut headers, name, value)?;
        }
        if let Some(key) = key {
            let name = key_header(settings);
            set(&mut headers, name, &http::credential(name, key.expose_secret()).1)?;
        }
        for (name, value) in &settings.headers {
            set(&mut headers, name, value)?;
        }
        for (name, source) in &settings.headers_env {
            let value = required(env, source, format!("the value of the header `{name}`"))?;
            let (secret, value) = http::credential(name, value);
            set(&mut headers, name, &value)?;
            secrets.push(secret);
        }
        let idle_timeout = settings.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT);
        let route = Route {
            url: &url,
            proxy: settings.proxy.as_deref(),
            ca_file: settings.ca_file.as_deref(),
        };
        let builder = reqwest::Client::builder().read_timeout(idle_timeout);
        let http = route.client(builder, env, &mut secrets)?;
        Ok(Self { http, url, headers, idle_timeout, secrets })
    }

    pub(super) async fn post(&self, body: String) -> reqwest::Result<reqwest::Response> {
        self.http.post(self.url.clone()).headers(self.headers.clone()).body(body).send().await
    }

    /// The address without its query, where some services take a key.
    pub(super) fn shown(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

pub(super) fn key_in(
    settings: &ModelSettings,
    env: &Env,
) -> Result<Option<SecretString>, ModelSetupError> {
    let purpose = || format!("the key for the model {}", settings.name);
    catalog::key_variable(settings)
        .map(|name| Ok(required(env, name, purpose())?.into()))
        .transpose()
}

fn required<'a>(env: &'a Env, name: &str, purpose: String) -> Result<&'a str, ModelSetupError> {
    variable(env, name)
        .ok_or_else(|| ModelSetupError::MissingVariable { variable: name.to_owned(), purpose })
}

fn key_header(settings: &ModelSettings) -> &str {
    match (&settings.api_key_header, settings.api) {
        (Some(name), _) => name,
        (None, Api::Anthropic) => "x-api-key",
        (None, _) if catalog::is_azure(settings) => "api-key",
        (None, _) => "authorization",
    }
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), ModelSetupError> {
    let header =
        HeaderName::try_from(name).map_err(|_| ModelSetupError::HeaderName(name.to_owned()))?;
    let mut value =
        HeaderValue::try_from(value).map_err(|_| ModelSetupError::HeaderValue(name.to_owned()))?;
    value.set_sensitive(true);
    headers.insert(header, value);
    Ok(())
}

/// Takes a base as people paste it: with a final slash, a query, or the route already on it.
fn url_of(settings: &ModelSettings) -> Result<Url, RouteError> {
    let base = catalog::base_url(settings);
    let mut url = http::address("base_url", base, "http://127.0.0.1:8080/v1")?;
    let route = format::of(settings.api).route();
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix(route).unwrap_or(path);
    let lacks_version = settings.api == Api::Anthropic && !path.ends_with("/v1");
    let path = format!("{path}{}{route}", if lacks_version { "/v1" } else { "" });
    url.set_path(&path);
    Ok(url)
}
