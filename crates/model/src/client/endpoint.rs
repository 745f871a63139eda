//! Where a model's requests go, and the headers that they carry.

use std::time::Duration;

use donegate_core::settings::{Api, ModelSettings};
use donegate_host::environment::{Environment, variable};
use donegate_host::http::{self, Route, RouteError};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::relay::RelayedRequest;
use crate::catalog;
use crate::wire::format_of;

/// Long enough for a model that thinks, or reads a long prompt on a CPU, before its first word.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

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
pub(crate) struct Endpoint {
    http: reqwest::Client,
    /// The URL up to and including the API's version, such as `/v1`.
    base: Url,
    url: Url,
    headers: HeaderMap,
    /// Gemini's own format takes the key in another header than its Chat Completions do.
    gemini_key: Option<HeaderValue>,
    pub(super) idle_timeout: Duration,
    pub(super) secrets: Vec<SecretString>,
}

impl Endpoint {
    pub(super) fn new(
        settings: &ModelSettings,
        env: &Environment,
    ) -> Result<Self, ModelSetupError> {
        let purpose = format!("the key for the model {}", settings.name);
        let key = catalog::key_variable(settings).map(|name| required(env, name, purpose));
        let key = key.transpose()?.map(SecretString::from);
        let base = base_of(settings)?;
        let url = below(&base, settings.api == Api::Gemini, format_of(settings.api).route());
        let mut secrets = Vec::from_iter(key.clone());
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in format_of(settings.api).headers() {
            set(&mut headers, name, value)?;
        }
        let gemini_key = key
            .as_ref()
            .filter(|_| settings.api == Api::Gemini && settings.api_key_header.is_none());
        let gemini_key =
            gemini_key.map(|key| sensitive("x-goog-api-key", key.expose_secret())).transpose()?;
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
        Ok(Self { http, base, url, headers, gemini_key, idle_timeout, secrets })
    }

    pub(crate) async fn post(&self, body: String) -> reqwest::Result<reqwest::Response> {
        self.http.post(self.url.clone()).headers(self.headers.clone()).body(body).send().await
    }

    /// The sender's headers win over the defaults, but not over those in the settings.
    pub(super) async fn relay(
        &self,
        settings: &ModelSettings,
        request: RelayedRequest,
    ) -> reqwest::Result<reqwest::Response> {
        let RelayedRequest { api, route, query, mut headers, body } = request;
        let mut url = below(&self.base, settings.api == Api::Gemini && api != Api::Gemini, &route);
        let query = Vec::from_iter(self.base.query().into_iter().chain(query)).join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        for (name, value) in &self.headers {
            if name == "anthropic-beta" {
                headers.append(name, value.clone());
            } else if !headers.contains_key(name)
                || settings.headers.keys().any(|set| name == set.as_str())
            {
                headers.insert(name, value.clone());
            }
        }
        if let Some(key) = self.gemini_key.as_ref().filter(|_| api == Api::Gemini) {
            headers.remove(AUTHORIZATION);
            headers.insert("x-goog-api-key", key.clone());
        }
        self.http.post(url).headers(headers).body(body).send().await
    }

    /// The address without its query, where some services take a key.
    pub(super) fn shown(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

fn required<'a>(
    env: &'a Environment,
    name: &str,
    purpose: String,
) -> Result<&'a str, ModelSetupError> {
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
    headers.insert(header, sensitive(name, value)?);
    Ok(())
}

fn sensitive(name: &str, value: &str) -> Result<HeaderValue, ModelSetupError> {
    let mut value =
        HeaderValue::try_from(value).map_err(|_| ModelSetupError::HeaderValue(name.to_owned()))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Accepts a base URL as people paste it: with a final slash, a query, or the route already on it.
fn base_of(settings: &ModelSettings) -> Result<Url, RouteError> {
    let base = catalog::base_url(settings);
    let mut url = http::address("base_url", base, "http://127.0.0.1:8080/v1")?;
    let route = format_of(settings.api).route();
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix(route).unwrap_or(path);
    let path = match settings.api {
        Api::Anthropic if !path.ends_with("/v1") => format!("{path}/v1"),
        Api::Gemini if !path.contains("/v1") => format!("{path}/v1beta"),
        Api::Gemini => path.trim_end_matches("/openai").to_owned(),
        _ => path.to_owned(),
    };
    url.set_path(&path);
    Ok(url)
}

fn below(base: &Url, is_geminis_chat: bool, route: &str) -> Url {
    let (mut url, between) = (base.clone(), if is_geminis_chat { "/openai" } else { "" });
    url.set_path(&format!("{}{between}{route}", base.path().trim_end_matches('/')));
    url
}
