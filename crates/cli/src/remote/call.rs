//! One request, and when it may be sent again.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use donegate_core::text::{clip, one_line};
use donegate_host::http::root_cause;
use donegate_service::cases::Page;
use donegate_service::{Error, Kind, LARGEST_BODY};
use donegate_workspace::MAX_CHANGED_BYTES;
use reqwest::header::{LOCATION, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::exit::Failure;
use crate::print;

/// Room for the largest patch.
pub(super) const LARGEST_REPLY: usize = 2 * MAX_CHANGED_BYTES as usize;
const LARGEST_ERROR: usize = 64 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PAGE: &str = "200";
/// Of one list, whose pages together may be as large as one reply.
const MOST_PAGES: usize = 50_000;

pub(crate) struct Call<'a> {
    server: &'a Server,
    request: RequestBuilder,
    /// Whether it may be repeated although it may have arrived.
    persists: bool,
    cancel: CancellationToken,
}

/// A try that failed.
struct Setback {
    failure: Failure,
    /// Whether the server has done nothing.
    is_void: bool,
    /// Whether another try could end differently.
    may_pass: bool,
    pause: Option<Duration>,
}

/// Pauses that grow, for as long as the user is patient.
pub(super) struct Pauses {
    since: Instant,
    patience: Duration,
    next: Duration,
}

impl Server {
    /// `path` follows `/v1`.
    pub(crate) fn call(&self, method: Method, path: &[&str]) -> Result<Call<'_>, Failure> {
        // A URL cannot hold these as names, and without them it would be another call.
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
        Ok(Call { server: self, request, persists: false, cancel: CancellationToken::new() })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Failure> {
        self.call(Method::GET, path)?.json().await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        self.call(Method::POST, path)?.body(body)?.json().await
    }

    /// The items of every page.
    pub(crate) async fn all<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
    ) -> Result<Vec<T>, Failure> {
        self.first(path, filter, usize::MAX, |_| true).await
    }

    /// Up to `most` of the items that are wanted, from as few pages as that takes.
    pub(super) async fn first<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
        most: usize,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, Failure> {
        self.pages(path, filter, most, is_wanted, (MOST_PAGES, LARGEST_REPLY)).await
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<(&str, &str)>,
        most: usize,
        is_wanted: impl Fn(&T) -> bool,
        (most_pages, most_bytes): (usize, usize),
    ) -> Result<Vec<T>, Failure> {
        let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let mut cursor = None::<String>;
        while cursors.len() < most_pages && bytes <= most_bytes {
            let query = [Some(("limit", PAGE)), filter, cursor.as_deref().map(|it| ("cursor", it))];
            let query = Vec::from_iter(query.into_iter().flatten());
            let (_, body) = self.call(Method::GET, path)?.query(&query).bytes().await?;
            let page: Page<T> = serde_json::from_slice(&body).map_err(|it| self.garbled(it))?;
            bytes += body.len();
            items.extend(page.items.into_iter().filter(&is_wanted).take(most - items.len()));
            match page.next.filter(|_| items.len() < most) {
                None => return Ok(items),
                Some(next) if cursors.insert(next.clone()) => cursor = Some(next),
                Some(_) => return Err(self.garbled("its pages go round in a circle")),
            }
        }
        Err(Failure::could_not_run(format!(
            "the list from {} is over the limit of {most_pages} pages or {}. Read it a page at a \
             time, as /openapi.json describes",
            self.url,
            ByteSize(most_bytes as u64)
        )))
    }

    pub(super) fn pauses(&self) -> Pauses {
        Pauses { since: Instant::now(), patience: self.patience, next: SHORTEST_PAUSE }
    }

    /// Words from the other end, which may echo the request.
    pub(super) fn quote(&self, words: &str) -> String {
        clip(&words.replace(&self.token, "[redacted]"), 4000)
    }

    pub(super) fn garbled(&self, cause: impl std::fmt::Display) -> Failure {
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

    fn out_of_reach(&self, error: &reqwest::Error) -> Setback {
        let cause = self.quote(&root_cause(error));
        let advice = match self.url.scheme() {
            "https" => "Check the address, and name a private authority in DONEGATE_SERVER_CA",
            _ => "Check the address, and that the server is running",
        };
        let message = format!("cannot reach {}: {cause}. {advice}", self.url);
        let is_void = error.is_connect();
        let may_pass = !is_void || self.has_answered.load(Relaxed);
        Setback { failure: Failure::could_not_run(message), is_void, may_pass, pause: None }
    }

    async fn setback(&self, reply: Response) -> Setback {
        let header = |name| reply.headers().get(name).and_then(|it| it.to_str().ok());
        let pause = header(RETRY_AFTER).and_then(|it| it.parse().ok()).map(Duration::from_secs);
        let elsewhere = header(LOCATION).map(|it| one_line(&self.quote(it), 200));
        let (status, url) = (reply.status(), &self.url);
        let body = self.read(reply, LARGEST_ERROR).await.unwrap_or_default();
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
        let may_pass = is_full || matches!(status.as_u16(), 502..=504);
        Setback { failure, is_void: !status.is_server_error(), may_pass, pause }
    }

    async fn read(&self, mut reply: Response, limit: usize) -> Result<Vec<u8>, Setback> {
        let too_large = || {
            let failure = self.garbled(format!("it is over {}", ByteSize(limit as u64)));
            Setback { failure, is_void: false, may_pass: false, pause: None }
        };
        if reply.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| self.out_of_reach(&error))? {
            if body.len() + chunk.len() > limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

impl Call<'_> {
    pub(super) fn query(self, pairs: &[(&str, &str)]) -> Self {
        Self { request: self.request.query(pairs), ..self }
    }

    pub(super) fn header(self, name: &'static str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    pub(super) fn body(self, body: &impl Serialize) -> Result<Self, Failure> {
        let body = serde_json::to_vec(body).map_err(Failure::wrong_call)?;
        // The server hangs up on a larger one, and so cannot always say why.
        if body.len() > LARGEST_BODY {
            return Err(Failure::wrong_call(
                "the request is over a server's limit of 1 MiB. Move long text into the repository",
            ));
        }
        let request = self.request.header("Content-Type", "application/json").body(body);
        Ok(Self { request, ..self })
    }

    /// For a call that does no more the second time, and that should outlast a restart.
    pub(super) fn persistent(self) -> Self {
        Self { persists: true, ..self }
    }

    /// It then ends between two tries, never within one, so that its outcome is not lost.
    pub(super) fn until(self, cancel: &CancellationToken) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    pub(crate) async fn json<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let (_, body) = self.bytes().await?;
        serde_json::from_slice(&body).map_err(|error| self.server.garbled(error))
    }

    pub(super) async fn bytes(&self) -> Result<(reqwest::header::HeaderMap, Vec<u8>), Failure> {
        self.send(async |reply| {
            Ok((reply.headers().clone(), self.server.read(reply, LARGEST_REPLY).await?))
        })
        .await
    }

    pub(super) async fn open(&self) -> Result<Response, Failure> {
        self.send(async |reply| Ok(reply)).await
    }

    async fn send<T>(
        &self,
        take: impl AsyncFn(Response) -> Result<T, Setback>,
    ) -> Result<T, Failure> {
        let (server, mut pauses) = (self.server, self.server.pauses());
        let may_change = self.request.try_clone().and_then(|it| it.build().ok());
        let may_change = may_change.is_some_and(|request| request.method() != Method::GET);
        let (mut is_told, mut is_in_doubt) = (false, false);
        loop {
            let request = self.request.try_clone();
            let request = request.ok_or_else(|| server.garbled("it led to no valid request"))?;
            let setback = match request.send().await {
                Err(error) => server.out_of_reach(&error),
                Ok(reply) => {
                    server.has_answered.store(true, Relaxed);
                    match reply.status().is_success() {
                        false => server.setback(reply).await,
                        true => match take(reply).await {
                            Ok(taken) => return Ok(taken),
                            Err(setback) => setback,
                        },
                    }
                }
            };
            // It got through, so the address is right.
            server.has_answered.fetch_or(!setback.is_void, Relaxed);
            is_in_doubt |= may_change && !setback.is_void;
            let doubt = ". It may have been done all the same, so look before you repeat it";
            let doubt = if is_in_doubt { doubt } else { "" };
            let may_repeat = setback.may_pass && (setback.is_void || self.persists);
            let Some(pause) = pauses.next(setback.pause).filter(|_| may_repeat) else {
                return Err(setback.failure.followed_by(doubt));
            };
            if !std::mem::replace(&mut is_told, true) {
                let patience = humantime::format_duration(server.patience);
                let cause = setback.failure.message();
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

impl Pauses {
    /// `None` once patience has run out. `asked` is the server's wish.
    pub(super) fn next(&mut self, asked: Option<Duration>) -> Option<Duration> {
        let left = self.patience.checked_sub(self.since.elapsed())?;
        let own = self.next;
        self.next = (own * 2).min(LONGEST_PAUSE);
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
        Server::named(Some(url), "list", &env).unwrap().unwrap()
    }

    #[tokio::test]
    async fn a_list_with_no_end_is_refused_by_its_pages_or_its_bytes() {
        let server = answering(|number| format!("\r\n{{\"items\": [1], \"next\": \"{number}\"}}"));
        for (pages, bytes, words) in [(3, LARGEST_REPLY, "of 3 pages"), (MOST_PAGES, 99, "or 99 B")]
        {
            let all = server.pages::<u8>(&["runs"], None, usize::MAX, |_| true, (pages, bytes));
            let refusal = all.await.unwrap_err();
            assert!(refusal.message().contains(words), "{refusal:?}");
        }
    }

    #[tokio::test]
    async fn a_reply_that_is_too_large_is_refused_whether_or_not_it_says_so() {
        let server = answering(|_| format!("content-length: {}\r\n\r\n", LARGEST_REPLY + 1));
        let refusal = server.get::<u8>(&["runs"]).await.unwrap_err();
        assert!(refusal.message().contains("it is over 512.0 MiB"), "{refusal:?}");

        let server = answering(|_| format!("\r\n{}", "x".repeat(100)));
        for (limit, fits) in [(100, true), (99, false)] {
            let reply = server.call(Method::GET, &["runs"]).unwrap().open().await.unwrap();
            assert_eq!(server.read(reply, limit).await.is_ok(), fits);
        }
    }
}
