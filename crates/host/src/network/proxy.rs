//! The HTTP and CONNECT proxy.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use donegate_core::policy::Target;
use donegate_sandbox::Listener;
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::time::timeout;

use super::dial::{CONNECT_TIMEOUT, DialError, Dialler, Outbound};
use super::serve::{self, Answer, Serving, Slot};

/// How long a server may take to begin its answer.
const ANSWER_TIMEOUT: Duration = Duration::from_mins(5);
/// Hop-by-hop headers, which a proxy must not forward.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

pub(super) fn serve(listener: Listener, dialler: Arc<Dialler>) -> Serving {
    serve::requests(listener, move |request, slot| answer(dialler.clone(), request, slot))
}

/// Forwards each connection to the same port on the host's loopback.
pub(super) fn forward(listener: Listener, port: u16, dialler: Arc<Dialler>) -> Serving {
    let by_address = Target::at(Ipv4Addr::LOCALHOST.into(), port);
    let by_name = Target::new("localhost", port).filter(|_| !dialler.policy.lists(&by_address));
    let target = by_name.unwrap_or(by_address);
    serve::connections(listener, move |mut inside, _| {
        let (dialler, target) = (dialler.clone(), target.clone());
        async move {
            let mut outside = dialler.dial("http", &target).await?.stream;
            Ok::<_, DialError>(copy_bidirectional(&mut inside, &mut outside).await?)
        }
    })
}

async fn answer(dialler: Arc<Dialler>, request: Request<Incoming>, slot: Slot) -> Answer {
    // An upstream proxy answers TRACE by echoing the request, which holds its password.
    let Some(target) = target_of(&request).filter(|_| request.method() != Method::TRACE) else {
        let usage =
            "This is a proxy. Send it CONNECT host:port, or a request for a whole http:// address.";
        return refusal(StatusCode::BAD_REQUEST, usage);
    };
    let served = match *request.method() {
        Method::CONNECT => tunnel(&dialler, &target, upgrade::on(request), &slot).await,
        _ => relay(&dialler, &target, request, &slot).await,
    };
    served.unwrap_or_else(|error| match error {
        DialError::Refused(advice) => refusal(StatusCode::FORBIDDEN, &advice),
        DialError::Failed(cause) => {
            refusal(StatusCode::BAD_GATEWAY, &format!("Cannot reach {target}: {cause}."))
        }
    })
}

fn target_of(request: &Request<Incoming>) -> Option<Target> {
    let uri = request.uri();
    let authority = uri.authority()?;
    let port = match (request.method() == Method::CONNECT, uri.scheme_str()) {
        (true, None) => uri.port_u16()?,
        (false, Some("http")) if authority.as_str().ends_with(authority.host()) => 80,
        (false, Some("http")) => uri.port_u16()?,
        _ => return None,
    };
    Target::new(authority.host(), port)
}

/// The message is in the status line too, which is all that most clients show of a failed CONNECT.
fn refusal(status: StatusCode, words: &str) -> Answer {
    let words = format!("donegate: {words}");
    let mut answer = serve::response(status, "text/plain; charset=utf-8", format!("{words}\n"));
    if let Ok(phrase) = ReasonPhrase::try_from(words) {
        answer.extensions_mut().insert(phrase);
    }
    answer
}

async fn tunnel(
    dialler: &Dialler,
    target: &Target,
    inside: OnUpgrade,
    slot: &Slot,
) -> Result<Answer, DialError> {
    let outbound = dialler.dial("https", target).await?;
    if outbound.upstream.is_none() {
        slot.spawn(join(inside, outbound.stream));
    } else {
        let request = Request::connect(target.to_string()).header(HOST, target.to_string());
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let response = send(outbound, request, CONNECT_TIMEOUT, slot).await?;
        if !response.status().is_success() {
            let cause = format!("the host's proxy answered {}", response.status());
            return Err(io::Error::other(cause).into());
        }
        slot.spawn(join(
            inside,
            TokioIo::new(upgrade::on(response).await.map_err(io::Error::other)?),
        ));
    }
    Ok(Answer::default())
}

async fn join(
    inside: OnUpgrade,
    mut outside: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut inside = TokioIo::new(inside.await.map_err(io::Error::other)?);
    copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}

async fn relay(
    dialler: &Dialler,
    target: &Target,
    mut request: Request<Incoming>,
    slot: &Slot,
) -> Result<Answer, DialError> {
    let outbound = dialler.dial("http", target).await?;
    let authority = target.to_string();
    let authority = authority.strip_suffix(":80").unwrap_or(&authority);
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let origin =
        if outbound.upstream.is_some() { format!("http://{authority}") } else { String::new() };
    let uri = format!("{origin}{}{query}", request.uri().path());
    *request.uri_mut() = Uri::try_from(uri).map_err(io::Error::other)?;
    *request.version_mut() = Version::HTTP_11;
    drop_hop_by_hop(request.headers_mut());
    // The client's own `Host` header could name another site at the same address.
    request.headers_mut().insert(HOST, HeaderValue::try_from(authority).map_err(io::Error::other)?);
    let mut response = send(outbound, request, ANSWER_TIMEOUT, slot).await?;
    drop_hop_by_hop(response.headers_mut());
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

async fn send<B>(
    outbound: Outbound,
    mut request: Request<B>,
    limit: Duration,
    slot: &Slot,
) -> io::Result<Response<Incoming>>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    if let Some(login) = outbound.upstream.as_ref().and_then(|upstream| upstream.basic_auth()) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, login.clone());
    }
    let (mut sender, connection) =
        http1::handshake(TokioIo::new(outbound.stream)).await.map_err(io::Error::other)?;
    slot.spawn(connection.with_upgrades());
    timeout(limit, sender.send_request(request)).await?.map_err(io::Error::other)
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let named = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<String> =
        named.flat_map(|it| it.split(',')).map(|it| it.trim().into()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
