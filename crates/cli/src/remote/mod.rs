//! `--server`: the client of `donegate serve`. The commands render what it fetches as they render
//! what is in the store.

mod call;
mod evals;
mod files;
mod follow;
mod read;
mod steer;

use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use donegate_host::environment::Environment;
use donegate_host::http::{Route, RouteError};
use reqwest::Url;

use crate::exit::Failure;
pub(crate) use evals::Begin;
pub(crate) use steer::FollowUp;

/// Any other command refuses a server, so a new one cannot act on this machine by oversight.
const COMMANDS: [&str; 20] = [
    "run",
    "list",
    "show",
    "diff",
    "apply",
    "checkout",
    "export",
    "trace",
    "context",
    "resume",
    "continue",
    "cancel",
    "fork",
    "approvals",
    "approve",
    "deny",
    "answer",
    "release",
    "eval",
    "token",
];
const USUAL_PATIENCE: Duration = Duration::from_mins(5);
/// A live stream has a sign of life every 15 s, and no other reply takes this long.
const LONGEST_SILENCE: Duration = Duration::from_mins(2);

/// Not `Debug`, since it holds the token.
pub(crate) struct Server {
    url: Url,
    token: String,
    client: reqwest::Client,
    /// How long to keep trying while the server is full or away.
    patience: Duration,
    /// Until it has, a failure to connect is more likely a wrong address than a restart.
    has_answered: AtomicBool,
    is_from_flag: bool,
}

impl Server {
    /// The one that `--server` or the variables name for this command, if any.
    pub(crate) fn named(
        flag: Option<String>,
        command: &str,
        env: &Environment,
    ) -> Result<Option<Self>, Failure> {
        let is_from_flag = flag.is_some();
        let address = flag.or_else(|| variable(env, "DONEGATE_SERVER"));
        let Some(address) = address.filter(|address| !address.trim().is_empty()) else {
            return Ok(None);
        };
        if command == "generate" {
            // It has no use for a store, and shells run it at their start, whatever is exported.
            return Ok(None);
        } else if !COMMANDS.contains(&command) {
            return Err(only_here(&format!("`donegate {command}`")));
        }
        let (url, token) = (checked_url(&address, env)?, checked_token(env)?);
        let patience = variable(env, "DONEGATE_SERVER_PATIENCE");
        let patience = patience.map_or(Ok(USUAL_PATIENCE), |it| humantime::parse_duration(&it));
        let patience = patience.map_err(|_| {
            Failure::wrong_call("DONEGATE_SERVER_PATIENCE is not a time. Write it like `30m`")
        })?;
        let client = client(&url, env)?;
        Ok(Some(Self { url, token, client, patience, has_answered: false.into(), is_from_flag }))
    }
}

pub(crate) fn only_here(what: &str) -> Failure {
    Failure::wrong_call(format!(
        "{what} does not work against a server, and --server or DONEGATE_SERVER names one. To do \
         it on this machine, pass --server ''"
    ))
}

fn variable(env: &Environment, name: &str) -> Option<String> {
    let value = env.get(OsStr::new(name))?.to_string_lossy();
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An address that is refused is never quoted, since it may hold a secret.
fn checked_url(address: &str, env: &Environment) -> Result<Url, Failure> {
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

fn checked_token(env: &Environment) -> Result<String, Failure> {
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

/// It follows no redirect.
fn client(url: &Url, env: &Environment) -> Result<reqwest::Client, Failure> {
    let ca_file = variable(env, "DONEGATE_SERVER_CA");
    let route = Route { url, proxy: None, ca_file: ca_file.as_deref().map(Path::new) };
    let builder = reqwest::Client::builder().read_timeout(LONGEST_SILENCE);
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
