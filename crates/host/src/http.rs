//! HTTP clients that carry secrets: no redirects, and no proxy for loopback.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, Url};
use secrecy::{ExposeSecret, SecretString};

use crate::environment::{Environment, first_of};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error("{setting} is not an HTTP address. Write it like {example}")]
    Address { setting: String, example: &'static str },
    #[error(
        "{setting} holds a user name or password, which would be recorded with the run. \
         Remove it, and pass the secret in a variable"
    )]
    Credentials { setting: String },
    #[error("cannot read certificates from {}: {cause}. Set ca_file to a PEM file", path.display())]
    Authorities { path: PathBuf, cause: String },
    #[error("cannot set up TLS: {0}. Install the system's CA certificates, or set ca_file")]
    Tls(String),
}

/// The proxy and certificate authorities through which requests reach one URL.
pub struct Route<'a> {
    pub url: &'a Url,
    pub proxy: Option<&'a str>,
    pub ca_file: Option<&'a Path>,
}

impl Route<'_> {
    /// Adds the proxy's password, if it has one, to `secrets`.
    pub fn client(
        &self,
        builder: ClientBuilder,
        env: &Environment,
        secrets: &mut Vec<SecretString>,
    ) -> Result<reqwest::Client, RouteError> {
        // Fails only if a crypto provider is installed already, and any provider will do.
        let _ = cryptography().install_default();
        let mut builder = builder
            .user_agent(concat!("donegate/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .no_proxy();
        let proxy = self.proxy(env)?;
        let uses_tls = proxy.iter().chain([self.url]).any(|url| url.scheme() == "https");
        if let Some(url) = proxy {
            secrets.extend(url.password().map(SecretString::from));
            let exceptions = first_of(env, &["no_proxy", "NO_PROXY"])
                .filter(|_| self.proxy.is_none())
                .and_then(|(_, hosts)| NoProxy::from_string(hosts));
            let proxy = Proxy::all(url).map_err(|_| not_a_proxy("the proxy"))?;
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        let authorities = self.ca_file.map(authorities).transpose()?.unwrap_or_default();
        // Loading the system's root certificates would dominate start-up, so plain HTTP skips it.
        let builder = match uses_tls {
            true => builder.tls_certs_merge(authorities),
            false => builder.tls_certs_only([]),
        };
        builder.build().map_err(|error| RouteError::Tls(root_cause(&error)))
    }

    fn proxy(&self, env: &Environment) -> Result<Option<Url>, RouteError> {
        let configured =
            self.proxy.map(|proxy| address("proxy", proxy, PROXY_EXAMPLE)).transpose()?;
        if is_loopback(self.url) {
            return Ok(None);
        }
        let names = match self.url.scheme() {
            "https" => ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
            _ => ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
        };
        let (None, Some((name, value))) = (&configured, first_of(env, &names)) else {
            return Ok(configured);
        };
        let scheme = if value.contains("://") { "" } else { "http://" };
        http_url(&format!("{scheme}{value}")).map(Some).ok_or_else(|| not_a_proxy(name))
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

const PROXY_EXAMPLE: &str = "http://proxy.example.com:3128";

fn not_a_proxy(setting: &str) -> RouteError {
    RouteError::Address { setting: setting.to_owned(), example: PROXY_EXAMPLE }
}

fn authorities(path: &Path) -> Result<Vec<Certificate>, RouteError> {
    let unusable = |cause: String| RouteError::Authorities { path: path.to_owned(), cause };
    let pem = std::fs::read_to_string(path).map_err(|error| unusable(error.to_string()))?;
    match Certificate::from_pem_bundle(pem.trim_start_matches('\u{feff}').as_bytes()) {
        Ok(found) if found.is_empty() => Err(unusable("it holds none".to_owned())),
        found => found.map_err(|error| unusable(root_cause(&error))),
    }
}

pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Parses a URL from the settings. Settings are logged, so a URL with a login is refused.
pub fn address(setting: &str, text: &str, example: &'static str) -> Result<Url, RouteError> {
    let setting = setting.to_owned();
    match http_url(text) {
        None => Err(RouteError::Address { setting, example }),
        Some(url) if url.username().is_empty() && url.password().is_none() => Ok(url),
        Some(_) => Err(RouteError::Credentials { setting }),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|ip| ip.to_canonical()) {
        Ok(ip) => ip.is_loopback() || ip.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// The secret in a header's value, and the value to send. A bare token in `Authorization` is a
/// bearer token.
pub fn credential(header: &str, value: &str) -> (SecretString, String) {
    match (header.eq_ignore_ascii_case("authorization"), value.split_once(' ')) {
        (true, None) => (value.into(), format!("Bearer {value}")),
        (true, Some((_, token))) => (token.into(), value.into()),
        (false, _) => (value.strip_prefix("Bearer ").unwrap_or(value).into(), value.into()),
    }
}

/// The innermost error, since the outer ones only say that a request failed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}

/// `text` without any of `secrets`, which a server may echo in an error.
pub fn redact(text: &str, secrets: &[SecretString]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| match secret.expose_secret() {
        "" => text,
        secret => text.replace(secret, "[redacted]"),
    })
}
