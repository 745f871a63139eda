//! An HTTP server for untrusted clients, which cannot exhaust the process's file descriptors.
//!
//! Connections share a fixed number of slots, which leaves most descriptors to the runs. A
//! connection is anonymous until a request on it shows a valid token. An anonymous one gets one
//! request and a few seconds, and is evicted when another connection needs its slot.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: u32 = 4096;
/// Children inherit the limit on open files, and some programs close every descriptor below it.
const ENOUGH_FILES: u64 = 1 << 16;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Token lookups for anonymous clients use the same database pool as the runs.
const LOOKUPS_AT_ONCE: usize = 4;
const ANONYMOUS_TIMEOUT: Duration = Duration::from_secs(10);
/// Applies between requests, and to reading a request's headers.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// A new connection is safe from eviction for this long, so that it can send its request.
const GRACE: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(10);

/// The connection that a request came on. Every request carries one in its extensions.
#[derive(Clone)]
pub struct Peer(Arc<PeerState>);

struct PeerState {
    since: Instant,
    is_authenticated: AtomicBool,
    /// The server is the one that keeps the client waiting, so eviction would be unfair.
    is_in_lookup: AtomicBool,
    evict: Notify,
    lookups: Arc<Semaphore>,
}

impl Peer {
    /// Runs a database lookup, throttled for anonymous clients. They are not evicted meanwhile.
    pub async fn throttle<T>(&self, lookup: impl Future<Output = T>) -> T {
        let peer = &self.0;
        peer.is_in_lookup.store(true, SeqCst);
        let _turn = match peer.is_authenticated.load(SeqCst) {
            true => None,
            false => peer.lookups.acquire().await.ok(),
        };
        let found = lookup.await;
        peer.is_in_lookup.store(false, SeqCst);
        found
    }

    pub fn set_authenticated(&self, is_valid: bool) {
        self.0.is_authenticated.store(is_valid, SeqCst);
    }
}

impl PeerState {
    fn is_evictable(&self) -> bool {
        !self.is_authenticated.load(SeqCst) && !self.is_in_lookup.load(SeqCst)
    }
}

/// Serves `app` until `stop`, and returns once the requests under way have been answered.
pub async fn serve<S, B>(listener: TcpListener, app: S, stop: CancellationToken)
where
    S: Clone + Send + Sync + 'static,
    TowerToHyperService<S>:
        Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let size = slots_within_file_limit();
    let slots = Arc::new(Semaphore::new(size as usize));
    let (lookups, mut anonymous) = (Arc::new(Semaphore::new(LOOKUPS_AT_ONCE)), VecDeque::new());
    let accepting = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            let slot = free_slot(&slots, &mut anonymous).await;
            let peer = Arc::new(PeerState {
                since: Instant::now(),
                is_authenticated: false.into(),
                is_in_lookup: false.into(),
                evict: Notify::new(),
                lookups: lookups.clone(),
            });
            anonymous.push_back(Arc::downgrade(&peer));
            let (app, stop) = (TowerToHyperService::new(app.clone()), stop.clone());
            tokio::spawn(serve_connection(stream, app, peer, slot, stop));
        }
    };
    let _: Option<()> = stop.run_until_cancelled(accepting).await;
    drop(listener);
    drop(slots.acquire_many(size).await);
}

/// Raises the soft limit, which is often 1,024 only for the sake of `select`.
fn slots_within_file_limit() -> u32 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(ENOUGH_FILES);
    let wanted = maximum.unwrap_or(ENOUGH_FILES).min(ENOUGH_FILES).max(current);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    let files = raised.map_or(current, |()| wanted);
    (files / 4).clamp(1, MAX_CONNECTIONS.into()) as u32
}

/// Waits for a slot. While none is free, it evicts the oldest of the `anonymous` connections.
async fn free_slot(
    slots: &Arc<Semaphore>,
    anonymous: &mut VecDeque<Weak<PeerState>>,
) -> OwnedSemaphorePermit {
    loop {
        anonymous.retain(|it| it.upgrade().is_some_and(|it| !it.is_authenticated.load(SeqCst)));
        if slots.available_permits() == 0 {
            let oldest = anonymous.iter().filter_map(Weak::upgrade).find(|it| it.is_evictable());
            if let Some(oldest) = oldest.filter(|it| it.since.elapsed() >= GRACE) {
                oldest.evict.notify_one();
            }
        }
        if let Ok(Ok(slot)) = timeout(PAUSE, slots.clone().acquire_owned()).await {
            return slot;
        }
    }
}

async fn serve_connection<S, B>(
    stream: TcpStream,
    app: S,
    peer: Arc<PeerState>,
    _slot: OwnedSemaphorePermit,
    stop: CancellationToken,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    drop(stream.set_nodelay(true));
    let own = peer.clone();
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(Peer(own.clone()));
        let (answer, peer) = (app.call(request), own.clone());
        async move {
            let Ok(mut response) = answer.await;
            if !peer.is_authenticated.load(SeqCst) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = std::pin::pin!(server.serve_connection(TokioIo::new(stream), service));
    let mut is_closing = false;
    loop {
        // The connection comes first, so that a request which has arrived is read.
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = stop.cancelled(), if !is_closing => {
                is_closing = true;
                connection.as_mut().graceful_shutdown();
            }
            _ = timeout(ANONYMOUS_TIMEOUT, peer.evict.notified()) => {
                if peer.is_evictable() {
                    return;
                }
            }
        }
    }
}
