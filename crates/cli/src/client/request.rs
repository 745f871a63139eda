//! Sending a request to the server, with retries and size limits.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use donegate_core::text::{clip, one_line};
use donegate_host::http::root_cause;
use donegate_service::cases::Page;
use donegate_service::{Error, Kind, MAX_BODY_BYTES};
use donegate_workspace::MAX_CHANGED_BYTES;
use reqwest::header::{LOCATION, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::exit::{Failure, Result};
use crate::print;

/// Large enough for the largest patch.
pub(super) const MAX_REPLY_BYTES: usize = 2 * MAX_CHANGED_BYTES as usize;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);
const PAGE: &str = "200";
/// A list's pages are also limited to `MAX_REPLY_BYTES` in total.
const MAX_PAGES: usize = 50_000;

pub(crate) struct ApiRequest<'a> {
    server: &'a Server,
    request: RequestBuilder,
    /// Whether it is safe to send again when the first try may have reached the server.
    is_idempotent: bool,
    cancel: CancellationToken,
}

struct FailedTry {
    failure: Failure,
    /// Whether the server is known not to have acted on the request.
    had_no_effect: bool,
    is_transient: bool,
    pause: Option<Duration>,
}

/// Exponential backoff that gives up after `DONEGATE_SERVER_PATIENCE`.
pub(super) struct Backoff {
    since: Instant,
    patience: Duration,
    next: Duration,
}

impl Server {
    /// `path` follows `/v1`.
    pub(crate) fn call(&self, method: Method, path: &[&str]) -> Result<ApiRequest<'_>> {
        // A URL drops these segments, which would turn the request into a different one.
        if let Some(name) = path.iter().find(|name| matches!(name.trim(), "" | "." | "..")) {
            return Err(Failure::wrong_call(format!(
                "{name:?} names nothing. Give an id or a name"
            )));
        }
        let mut url = self.url.clone();
        if let Ok(mut names) = url.path_segments_mut() {
            names.pop_if_empty().push("v1").extend(path.iter().map(|name| name.trim()));
        }
        let request = self.client.request(method, url).bearer_auth(&self.token);
        Ok(ApiRequest {
            server: self,
            request,
            is_idempotent: false,
            cancel: CancellationToken::new(),
        })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Method::GET, path)?.json().await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(Method::POST, path)?.body(body)?.json().await
    }

    /// The items of every page.
    pub(crate) async fn all<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
    ) -> Result<Vec<T>> {
        self.first(path, filter, usize::MAX, |_| true).await
    }

    /// Up to `limit` of the wanted items, fetching no more pages than needed.
    pub(crate) async fn first<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
        limit: usize,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        self.pages(path, filter, limit, is_wanted, (MAX_PAGES, MAX_REPLY_BYTES)).await
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
        limit: usize,
        is_wanted: impl Fn(&T) -> bool,
        (most_pages, most_bytes): (usize, usize),
    ) -> Result<Vec<T>> {
        let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let mut cursor = None::<String>;
        while cursors.len() < most_pages && bytes <= most_bytes {
            let query = [Some(("limit", PAGE)), filter, cursor.as_deref().map(|it| ("cursor", it))];
            let query = Vec::from_iter(query.into_iter().flatten());
            let (_, body) = self.call(Method::GET, path)?.query(&query).bytes().await?;
            let page: Page<T> = serde_json::from_slice(&body).map_err(|it| self.bad_reply(it))?;
            bytes += body.len();
            items.extend(page.items.into_iter().filter(&is_wanted).take(limit - items.len()));
            match page.next.filter(|_| items.len() < limit) {
                None => return Ok(items),
                Some(next) if cursors.insert(next.clone()) => cursor = Some(next),
                Some(_) => return Err(self.bad_reply("its pages go round in a circle")),
            }
        }
        Err(Failure::could_not_run(format!(
            "the list from {} is over the limit of {most_pages} pages or {}. Read it a page at a \
             time, as /openapi.json describes",
            self.url,
            ByteSize(most_bytes as u64)
        )))
    }

    pub(super) fn backoff(&self) -> Backoff {
        Backoff { since: Instant::now(), patience: self.patience, next: MIN_DELAY }
    }

    /// Makes the server's text safe to show: it may be long, and may echo the token.
    pub(super) fn quote(&self, words: &str) -> String {
        clip(&words.replace(&self.token, "[redacted]"), 4000)
    }

    pub(super) fn bad_reply(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::could_not_run(format!(
            "cannot read the reply of {}: {}. Check the address, and that the server has this \
             version of donegate",
            self.url,
            one_line(&self.quote(&cause.to_string()), 200)
        ))
    }

    pub(super) fn refusal(&self, Error { kind, message }: Error) -> Failure {
        let advice = if kind == Kind::Unauthenticated { " (DONEGATE_TOKEN)" } else { "" };
        kind.error(self.quote(&message) + advice).into()
    }

    fn unreachable(&self, error: &reqwest::Error) -> FailedTry {
        let cause = self.quote(&root_cause(error));
        let advice = match self.url.scheme() {
            "https" => "Check the address, and name a private authority in DONEGATE_SERVER_CA",
            _ => "Check the address, and that the server is running",
        };
        let message = format!("cannot reach {}: {cause}. {advice}", self.url);
        let had_no_effect = error.is_connect();
        let is_transient = !had_no_effect || self.has_answered.load(Relaxed);
        FailedTry {
            failure: Failure::could_not_run(message),
            had_no_effect,
            is_transient,
            pause: None,
        }
    }

    async fn failed_try(&self, reply: Response) -> FailedTry {
        let header = |name| reply.headers().get(name).and_then(|it| it.to_str().ok());
        let pause = header(RETRY_AFTER).and_then(|it| it.parse().ok()).map(Duration::from_secs);
        let elsewhere = header(LOCATION).map(|it| one_line(&self.quote(it), 200));
        let (status, url) = (reply.status(), &self.url);
        let body = self.read(reply, MAX_ERROR_BYTES).await.unwrap_or_default();
        let failure = match serde_json::from_slice(&body) {
            _ if status.is_redirection() => Failure::wrong_call(format!(
                "{url} redirects to {}, and the token follows no redirect. Name the server's \
                 final address",
                elsewhere.unwrap_or("another address".into())
            )),
            Ok(error) => self.refusal(error),
            Err(_) => Failure::could_not_run(format!(
                "{url} answered {status}, and not as donegate does. Check the address, and any \
                 proxy in front of the server"
            )),
        };
        let is_full = status == StatusCode::TOO_MANY_REQUESTS;
        let is_transient = is_full || matches!(status.as_u16(), 502..=504);
        FailedTry { failure, had_no_effect: !status.is_server_error(), is_transient, pause }
    }

    async fn read(&self, mut reply: Response, limit: usize) -> Result<Vec<u8>, FailedTry> {
        let too_large = || {
            let failure = self.bad_reply(format!("it is over {}", ByteSize(limit as u64)));
            FailedTry { failure, had_no_effect: false, is_transient: false, pause: None }
        };
        if reply.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| self.unreachable(&error))? {
            if body.len() + chunk.len() > limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

impl ApiRequest<'_> {
    pub(crate) fn query(self, pairs: &[(&str, &str)]) -> Self {
        Self { request: self.request.query(pairs), ..self }
    }

    pub(crate) fn header(self, name: &'static str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    pub(crate) fn body(self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(Failure::wrong_call)?;
        // The server closes the connection on a larger body, so its own error may never arrive.
        if body.len() > MAX_BODY_BYTES {
            return Err(Failure::wrong_call(
                "the request is over a server's limit of 1 MiB. Move long text into the repository",
            ));
        }
        let request = self.request.header("Content-Type", "application/json").body(body);
        Ok(Self { request, ..self })
    }

    /// Marks the request as safe to repeat, so that it is retried across a server restart.
    pub(crate) fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    /// Stops retrying once `cancel` fires. A try under way is finished, so its outcome is known.
    pub(crate) fn until(self, cancel: &CancellationToken) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    pub(crate) async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let (_, body) = self.bytes().await?;
        serde_json::from_slice(&body).map_err(|error| self.server.bad_reply(error))
    }

    pub(super) async fn bytes(&self) -> Result<(reqwest::header::HeaderMap, Vec<u8>)> {
        self.send(async |reply| {
            Ok((reply.headers().clone(), self.server.read(reply, MAX_REPLY_BYTES).await?))
        })
        .await
    }

    pub(super) async fn open(&self) -> Result<Response> {
        self.send(async |reply| Ok(reply)).await
    }

    async fn send<T>(&self, take: impl AsyncFn(Response) -> Result<T, FailedTry>) -> Result<T> {
        let (server, mut backoff) = (self.server, self.server.backoff());
        let may_change = self.request.try_clone().and_then(|it| it.build().ok());
        let may_change = may_change.is_some_and(|request| request.method() != Method::GET);
        let (mut has_warned, mut is_in_doubt) = (false, false);
        loop {
            let request = self.request.try_clone();
            let request = request.ok_or_else(|| server.bad_reply("it led to no valid request"))?;
            let failed_try = match request.send().await {
                Err(error) => server.unreachable(&error),
                Ok(reply) => {
                    server.has_answered.store(true, Relaxed);
                    match reply.status().is_success() {
                        false => server.failed_try(reply).await,
                        true => match take(reply).await {
                            Ok(taken) => return Ok(taken),
                            Err(failed_try) => failed_try,
                        },
                    }
                }
            };
            // The request reached a server, so the address is right.
            server.has_answered.fetch_or(!failed_try.had_no_effect, Relaxed);
            is_in_doubt |= may_change && !failed_try.had_no_effect;
            let doubt = ". It may have been done all the same, so look before you repeat it";
            let doubt = if is_in_doubt { doubt } else { "" };
            let may_repeat =
                failed_try.is_transient && (failed_try.had_no_effect || self.is_idempotent);
            let Some(pause) = backoff.next(failed_try.pause).filter(|_| may_repeat) else {
                return Err(failed_try.failure.followed_by(doubt));
            };
            if !std::mem::replace(&mut has_warned, true) {
                let patience = humantime::format_duration(server.patience);
                let cause = &failed_try.failure.message;
                print::note(format_args!("Trying again for up to {patience}, after: {cause}"));
            }
            if self.cancel.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return Err(
                    Failure::refused("stopped while waiting for the server").followed_by(doubt)
                );
            }
        }
    }
}

impl Backoff {
    /// The next delay, or `None` once time is up. `asked` is the server's `Retry-After`.
    pub(super) fn next(&mut self, asked: Option<Duration>) -> Option<Duration> {
        let left = self.patience.checked_sub(self.since.elapsed())?;
        let own = self.next;
        self.next = (own * 2).min(MAX_DELAY);
        Some(asked.unwrap_or_default().max(own).min(left))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// `reply` gets the number of the request, and gives the last headers and the body.
    fn answering(reply: fn(usize) -> String) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let _ =
                    write!(&stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n{}", reply(number));
            }
        });
        let env = [("DONEGATE_TOKEN".into(), "planted".into())].into_iter().collect();
        Server::new(&url, &env).unwrap()
    }

    #[tokio::test]
    async fn a_list_with_no_end_is_refused_by_its_pages_or_its_bytes() {
        let server = answering(|number| format!("\r\n{{\"items\": [1], \"next\": \"{number}\"}}"));
        for (pages, bytes, words) in
            [(3, MAX_REPLY_BYTES, "of 3 pages"), (MAX_PAGES, 99, "or 99 B")]
        {
            let all = server.pages::<u8>(&["runs"], None, usize::MAX, |_| true, (pages, bytes));
            let refusal = all.await.unwrap_err();
            assert!(refusal.message.contains(words), "{refusal:?}");
        }
    }

    #[tokio::test]
    async fn a_reply_that_is_too_large_is_refused_whether_or_not_it_says_so() {
        let server = answering(|_| format!("content-length: {}\r\n\r\n", MAX_REPLY_BYTES + 1));
        let refusal = server.get::<u8>(&["runs"]).await.unwrap_err();
        assert!(refusal.message.contains("it is over 512.0 MiB"), "{refusal:?}");

        let server = answering(|_| format!("\r\n{}", "x".repeat(100)));
        for (limit, fits) in [(100, true), (99, false)] {
            let reply = server.call(Method::GET, &["runs"]).unwrap().open().await.unwrap();
            assert_eq!(server.read(reply, limit).await.is_ok(), fits);
        }
    }
}
