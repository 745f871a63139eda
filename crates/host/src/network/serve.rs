//! Serving a sandbox's connections within limits, for the proxy and the model gateway.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use donegate_sandbox::{Listener, Stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Further connections wait. Each can cost the harness two file descriptors.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 128 << 10;
/// How long a caller may take over the head or the body of a request.
pub const READ_TIMEOUT: Duration = Duration::from_secs(30);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

pub type Answer = Response<UnsyncBoxBody<Bytes, io::Error>>;

/// Dropping it ends the listener and all its connections.
pub struct Serving {
    _guard: DropGuard,
}

/// One of the [`MAX_CONNECTIONS`] slots. It is free again once every clone is dropped.
#[derive(Clone)]
pub struct Slot {
    _permit: Arc<OwnedSemaphorePermit>,
    closed: CancellationToken,
}

impl Slot {
    /// Spawns a task that keeps the slot taken, and that is cancelled when the listener closes.
    pub fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        let slot = self.clone();
        tokio::spawn(async move {
            slot.closed.run_until_cancelled(work).await;
            drop(slot);
        });
    }
}

pub(super) fn connections<F: Future<Output: Send> + Send + 'static>(
    listener: Listener,
    handle: impl Fn(Box<dyn Stream>, Slot) -> F + Send + 'static,
) -> Serving {
    let (slots, closed) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), CancellationToken::new());
    let serving = Serving { _guard: closed.clone().drop_guard() };
    tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
        while let Ok(permit) = slots.clone().acquire_owned().await {
            let Ok(stream) = listener.accept().await else {
                tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let slot = Slot { _permit: Arc::new(permit), closed: closed.clone() };
            slot.spawn(handle(stream, slot.clone()));
        }
    }));
    serving
}

/// Serves HTTP. Malformed or oversized headers get 400 or 431, and a stalled client is dropped.
pub fn requests<F: Future<Output = Answer> + Send + 'static>(
    listener: Listener,
    answer: impl Fn(Request<Incoming>, Slot) -> F + Clone + Send + Sync + 'static,
) -> Serving {
    connections(listener, move |stream, slot| {
        let answer = answer.clone();
        let service = service_fn(move |request| {
            let answered = answer(request, slot.clone());
            async move { Ok::<_, Infallible>(answered.await) }
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
        server.max_buf_size(MAX_HEAD_BYTES);
        server.serve_connection(TokioIo::new(stream), service).with_upgrades()
    })
}

pub fn response(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()).map_err(io::Error::other).boxed_unsync());
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
