//! Watching a server's run as if this process drove it.

use std::cell::Cell;
use std::pin::pin;
use std::time::SystemTime;

use donegate_core::run::{Event, Record, Resolution, RunResult, State, Status, Waiting};
use donegate_runtime::driver::{Options, Update};
use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use reqwest::Method;
use sse_stream::{Sse, SseByteStream};

use super::Server;
use super::request::MAX_REPLY_BYTES;
use crate::exit::Result;
use crate::print;

/// Events that have arrived together are shown together.
const BATCH: usize = 256;

struct Follower<'a> {
    server: &'a Server,
    options: &'a Options,
    state: State,
    /// The last event received. It is ahead of `state.seq` if an event could not be parsed.
    seq: u64,
    is_cancelling: bool,
}

type PendingAnswer = BoxFuture<'static, (String, Option<Resolution>)>;

impl Server {
    /// Shows the events after `seen`, until the run ends or waits for a decision from elsewhere.
    pub(crate) async fn follow(
        &self,
        id: &str,
        seen: &[Record],
        options: &Options,
    ) -> Result<RunResult> {
        let mut state = State::new(id.into());
        seen.iter().for_each(|record| state.apply(record));
        // The next event may be far off, and the terminal must know now which run is live.
        if let Some(watcher) = options.watcher.as_ref().filter(|_| !seen.is_empty()) {
            watcher(Update::Logged(&[], &state));
        }
        let mut follower =
            Follower { server: self, options, seq: state.seq, state, is_cancelling: false };
        follower.until_stopped().await.map_err(|failure| {
            failure.followed_by(&format!(
                ". The run may go on: `donegate resume {id} --follow` follows it"
            ))
        })
    }
}

impl Follower<'_> {
    async fn until_stopped(&mut self) -> Result<RunResult> {
        let mut backoff = self.server.backoff();
        loop {
            let mut got_events = false;
            if let Some(result) = self.listen(&mut got_events).await? {
                return Ok(result);
            } else if got_events {
                backoff = self.server.backoff();
            }
            let pause = backoff.next(None);
            tokio::time::sleep(
                pause.ok_or_else(|| self.server.bad_reply("its streams break off"))?,
            )
            .await;
        }
    }

    /// Reads one connection of the stream. Returns `None` if it closes before the run stops.
    async fn listen(&mut self, got_events: &mut bool) -> Result<Option<RunResult>> {
        let (server, options, id) = (self.server, self.options, self.state.id.clone());
        let call = server.call(Method::GET, &["runs", &id, "stream"])?.idempotent();
        let reply = call.header("Last-Event-ID", &self.seq.to_string()).open().await?;
        // The parser buffers an event until it is complete, so limit the bytes between events.
        let unparsed = Cell::new(0);
        let bytes = reply.bytes_stream().take_while(|chunk| {
            unparsed.set(unparsed.get() + chunk.as_ref().map_or(0, |chunk| chunk.len()));
            std::future::ready(unparsed.get() <= MAX_REPLY_BYTES)
        });
        let mut batches = pin!(SseByteStream::new(bytes).ready_chunks(BATCH));
        let (mut asking, mut waiting) = (None::<PendingAnswer>, None);
        loop {
            let batch = tokio::select! {
                batch = batches.next() => batch.unwrap_or_default(),
                () = options.cancel.cancelled(), if !self.is_cancelling => {
                    (self.is_cancelling, asking) = (true, None);
                    let call = server.call(Method::POST, &["runs", &id, "cancel"])?;
                    call.idempotent().json::<RunResult>().await?;
                    continue;
                }
                Some((request, resolution)) = OptionFuture::from(asking.as_mut()) => {
                    asking = None;
                    let Some(resolution) = resolution else { return Ok(waiting) };
                    if let Err(failure) = server.decide(&request, &resolution).await {
                        print::error(&failure.message);
                        // Someone else may have decided first, and then the run goes on.
                        let result = server.result(&id).await?;
                        let is_open = result.waiting_on.iter().any(|it| it.id == request);
                        return Ok(is_open.then_some(result));
                    }
                    continue;
                }
            };
            let is_broken = batch.is_empty() || batch.iter().any(Result::is_err);
            let events = Vec::from_iter(batch.into_iter().map_while(Result::ok));
            *got_events |= events.iter().any(|it| it.event.as_deref() != Some("error"));
            unparsed.set(0);
            if let Some(result) = self.apply_events(events)? {
                let is_open = |it: &&Waiting| it.expires_at.is_none_or(|at| at > SystemTime::now());
                let request = result.waiting_on.iter().find(is_open).cloned();
                asking = None;
                match (result.status, request, &options.asker) {
                    (Status::Running, ..) => {}
                    // The run was started on the server's machine, and no worker drives it.
                    (Status::Waiting | Status::Interrupted, ..) if result.submitter.is_none() => {
                        return Ok(Some(result));
                    }
                    (Status::Interrupted, ..) | (Status::Waiting, None, _) => {}
                    (Status::Waiting, ..) if self.is_cancelling => {}
                    (Status::Waiting, Some(request), Some(ask)) => {
                        let (request, answer) = (request.id.clone(), ask(request));
                        asking = Some(Box::pin(async move { (request, answer.await) }));
                        waiting = Some(result);
                    }
                    _ => return Ok(Some(result)),
                }
            }
            if is_broken {
                return Ok(None);
            }
        }
    }

    /// Returns the last status among the events.
    fn apply_events(&mut self, events: Vec<Sse>) -> Result<Option<RunResult>> {
        let (server, mut records, mut status) = (self.server, Vec::<Record>::new(), None);
        for Sse { event, data, .. } in events {
            let Some(data) = data else { continue };
            match event.as_deref() {
                Some("status") => {
                    status = Some(serde_json::from_str(&data).map_err(|it| server.bad_reply(it))?);
                }
                None => {
                    self.seq += 1;
                    // After a gap the state would be wrong, so only the final result is shown.
                    let next = self.state.seq + records.len() as u64 + 1;
                    match serde_json::from_str(&data) {
                        _ if self.seq != next => {}
                        Ok(record) => records.push(record),
                        Err(_) => print::note("The server's events are too new to show. Waiting."),
                    }
                }
                // The stream ends after an `error` event. Reconnecting shows whether it lasts.
                Some(_) => {}
            }
        }
        records.chunk_by(|a, b| a.at == b.at).for_each(|commit| self.show(commit));
        Ok(status)
    }

    fn show(&mut self, commit: &[Record]) {
        // A run logs `Resume` when it first leaves the queue, which is not worth showing.
        let is_fresh = self.state.files.base.is_none();
        let is_shown = |record: &&Record| !(is_fresh && record.event == Event::Resume);
        commit.iter().for_each(|record| self.state.apply(record));
        if let Some(watcher) = &self.options.watcher {
            let news = Vec::from_iter(commit.iter().filter(is_shown).cloned());
            watcher(Update::Logged(&news, &self.state));
        }
    }
}
