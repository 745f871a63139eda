//! Checks a target against the network policy, and connects to the very address that was checked.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use donegate_core::policy::{Connection, NetworkPolicy, Target};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::Observer;
use crate::environment::{Environment, variable};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The head start of each address over the next, so that a dead IPv6 route costs little.
const STAGGER: Duration = Duration::from_millis(250);

pub(super) struct Dialler {
    setting: &'static str,
    pub(super) policy: NetworkPolicy,
    upstream: Matcher,
    observer: Arc<OnceLock<Observer>>,
}

/// A connection to the target, or to the upstream proxy that the harness's variables name.
pub(super) struct Outbound {
    pub(super) stream: TcpStream,
    pub(super) upstream: Option<Intercept>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DialError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl Dialler {
    pub(super) fn new(
        setting: &'static str,
        policy: NetworkPolicy,
        host: &Environment,
        observer: Arc<OnceLock<Observer>>,
    ) -> Self {
        let named = |name: &str| {
            let value = variable(host, name).or_else(|| variable(host, &name.to_uppercase()));
            value.unwrap_or_default().to_owned()
        };
        let upstream = Matcher::builder().all(named("all_proxy")).no(named("no_proxy"));
        let upstream = upstream.http(named("http_proxy")).https(named("https_proxy")).build();
        Self { setting, policy, upstream, observer }
    }

    /// `scheme` chooses between the upstream proxies for HTTP and HTTPS.
    pub(super) async fn dial(&self, scheme: &str, target: &Target) -> Result<Outbound, DialError> {
        if !self.policy.lists(target) {
            self.decide(target, Some(target)).await?;
        }
        let found = resolve(&target.to_string()).await;
        let (admitted, barred): (Vec<SocketAddr>, Vec<_>) =
            found.iter().flatten().partition(|it| self.policy.admits(target, it.ip()));
        let is_here = admitted.iter().any(|address| address.ip().is_loopback());
        let uri = format!("{scheme}://{target}").parse().ok().filter(|_| !is_here);
        let upstream = uri.and_then(|uri| self.upstream.intercept(&uri));
        // An upstream proxy resolves the name again, and could pick any of its addresses.
        let barred = barred.iter().min().filter(|_| admitted.is_empty() || upstream.is_some());
        self.decide(target, barred.map(|it| Target::at(it.ip(), it.port())).as_ref()).await?;
        let addresses = match &upstream {
            // Behind an upstream proxy, public names often do not resolve on this machine at all.
            Some(upstream) => resolve(&authority_of(upstream)?).await?,
            None => found.map(|_| admitted)?,
        };
        Ok(Outbound { stream: connect(&addresses).await?, upstream })
    }

    /// Reports the decision. `lacks` is the entry missing from the allow-list, which refuses it.
    async fn decide(&self, target: &Target, lacks: Option<&Target>) -> Result<(), DialError> {
        let connection = Connection {
            target: target.to_string(),
            list: self.setting.into(),
            admitted: lacks.is_none(),
            lacks: lacks.map(Target::to_string),
        };
        let advice = connection.advice();
        let logged = match self.observer.get() {
            Some(observer) => observer(connection).await,
            None => true,
        };
        let refusal = advice.or_else(|| (!logged).then(|| "The run has ended.".into()));
        refusal.map_or(Ok(()), |reason| Err(DialError::Refused(reason)))
    }
}

fn authority_of(upstream: &Intercept) -> io::Result<String> {
    let uri = upstream.uri();
    match uri.host().filter(|_| uri.scheme_str() == Some("http")) {
        Some(host) => Ok(format!("{host}:{}", uri.port_u16().unwrap_or(80))),
        None => Err(io::Error::other("the host's proxy variables must name an http:// proxy")),
    }
}

async fn resolve(authority: &str) -> io::Result<Vec<SocketAddr>> {
    Ok(timeout(CONNECT_TIMEOUT, lookup_host(authority)).await??.collect())
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let try_one = |(turn, address): (u32, SocketAddr)| async move {
        if turn > 0 {
            sleep(STAGGER * turn).await;
        }
        timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await?
    };
    let mut tries: FuturesUnordered<_> =
        (0..).zip(addresses.iter().copied()).map(try_one).collect();
    let mut failure = io::Error::other("the name has no address");
    while let Some(tried) = tries.next().await {
        match tried {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
