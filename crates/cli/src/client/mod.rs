//! The HTTP client of `donegate serve`.

mod evals;
mod files;
mod follow;
mod request;

use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use donegate_core::run::{Record, Resolution, RunResult};
use donegate_host::environment::Environment;
use donegate_host::http::{Route, RouteError};
use donegate_service::cases::Decided;
use reqwest::Url;
use serde_json::json;

use crate::exit::{Failure, Result};
use crate::invocation::Invocation;
pub(crate) use evals::EvalRequest;

const DEFAULT_PATIENCE: Duration = Duration::from_mins(5);
/// An event stream sends a keep-alive every 15 s, and no other reply takes this long.
const READ_TIMEOUT: Duration = Duration::from_mins(2);

/// Not `Debug`, since it holds the token.
pub(crate) struct Server {
    pub(crate) url: Url,
    token: String,
    client: reqwest::Client,
    /// How long to keep retrying while the server is overloaded or down.
    patience: Duration,
    /// Before the first reply, a failed connection suggests a wrong address and is not retried.
    has_answered: AtomicBool,
}

impl Server {
    pub(crate) fn new(address: &str, env: &Environment) -> Result<Self> {
        let (url, token) = (checked_url(address, env)?, checked_token(env)?);
        let patience = variable(env, "DONEGATE_SERVER_PATIENCE");
        let patience = patience.map_or(Ok(DEFAULT_PATIENCE), |it| humantime::parse_duration(&it));
        let patience = patience.map_err(|_| {
            Failure::wrong_call("DONEGATE_SERVER_PATIENCE is not a time. Write it like `30m`")
        })?;
        let client = client(&url, env)?;
        Ok(Self { url, token, client, patience, has_answered: false.into() })
    }

    /// `run` is an id or the start of one.
    pub(crate) async fn result(&self, run: &str) -> Result<RunResult> {
        self.get(&["runs", run]).await
    }

    /// Takes the whole id, because a prefix could become ambiguous between two pages.
    pub(crate) async fn records(&self, id: &str) -> Result<Vec<Record>> {
        self.all(&["runs", id, "events"], None).await
    }

    /// The server records the decision under the token's name, whoever `resolution` names.
    pub(crate) async fn decide(&self, id: &str, resolution: &Resolution) -> Result<Decided> {
        let (verb, body) = match resolution {
            Resolution::Approved { .. } => ("approve", json!({})),
            Resolution::Answered { text, .. } => ("answer", json!({ "text": text })),
            Resolution::Denied { reason, .. } => ("deny", json!({ "reason": reason })),
            _ => ("deny", json!({})),
        };
        self.post(&["approvals", id, verb], &body).await
    }
}

/// The address in `--server`, or else in `DONEGATE_SERVER`. An empty flag overrides the variable.
pub(crate) fn server_address(invocation: &Invocation) -> Option<String> {
    let Invocation { server_flag, env, .. } = invocation;
    let address = server_flag.clone().or_else(|| variable(env, "DONEGATE_SERVER"));
    address.filter(|address| !address.trim().is_empty())
}

fn variable(env: &Environment, name: &str) -> Option<String> {
    let value = env.get(OsStr::new(name))?.to_string_lossy();
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Errors never quote the address, since it may hold a secret.
fn checked_url(address: &str, env: &Environment) -> Result<Url> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Failure::wrong_call("the server is not an HTTP address. Write it like https://HOST:PORT")
    })?;
    if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
        return Err(Failure::wrong_call(
            "the server's address holds a user name, a password or a query. Remove that, and put \
             the token in DONEGATE_TOKEN",
        ));
    }
    let host = url.host_str().unwrap_or_default();
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_loopback = ip.map_or(host == "localhost", |ip| ip.to_canonical().is_loopback());
    let is_allowed = variable(env, "DONEGATE_SERVER_PLAIN_HTTP").is_some_and(|it| it == "1");
    if url.scheme() == "http" && !is_loopback && !is_allowed {
        return Err(Failure::wrong_call(format!(
            "the token would go to {host} in the clear. Use https, or if you trust that network \
             set DONEGATE_SERVER_PLAIN_HTTP=1"
        )));
    }
    Ok(url)
}

fn checked_token(env: &Environment) -> Result<String> {
    match variable(env, "DONEGATE_TOKEN").map(|it| it.trim_start_matches('\u{feff}').to_owned()) {
        Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
        Some(_) => Err(Failure::wrong_call(
            "DONEGATE_TOKEN has spaces or characters beyond ASCII. Set it to the token alone",
        )),
        None => Err(Failure::wrong_call(
            "there is no token for the server. Set DONEGATE_TOKEN to one from its operator",
        )),
    }
}

/// The client follows no redirects, so the token goes only to `url`.
fn client(url: &Url, env: &Environment) -> Result<reqwest::Client> {
    let ca_file = variable(env, "DONEGATE_SERVER_CA");
    let route = Route { url, proxy: None, ca_file: ca_file.as_deref().map(Path::new) };
    let builder = reqwest::Client::builder().read_timeout(READ_TIMEOUT);
    route.client(builder, env, &mut Vec::new()).map_err(|error| match error {
        RouteError::Authorities { path, cause } => Failure::wrong_call(format!(
            "cannot read certificates from {}: {cause}. Set DONEGATE_SERVER_CA to a PEM file",
            path.display()
        )),
        RouteError::Tls(cause) => Failure::could_not_run(format!(
            "cannot set up TLS: {cause}. Install the system's CA certificates, or set \
             DONEGATE_SERVER_CA"
        )),
        other => Failure::wrong_call(other),
    })
}
