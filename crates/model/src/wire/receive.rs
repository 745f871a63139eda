//! Reading a server's answer, within limits, into a reply.

use std::time::Duration;

use donegate_core::conversation::{Ending, Native, Reply};
use donegate_core::settings::ModelSettings;
use donegate_core::text::one_line;
use futures::StreamExt;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::limits::{self, Excess, MAX_ERROR_BYTES, MAX_EVENT_BYTES, MAX_REPLY_BYTES};
use super::problem::{Problem, ProviderError, is_broken_call};
use super::{Draft, Progress, Reader, format_of};

/// How long to wait for the end of a finished reply's body, so that its connection can be reused.
pub(crate) const LINGER: Duration = Duration::from_millis(50);
const REASON_WIDTH: usize = 80;

pub(crate) async fn reply(
    mut response: Response,
    settings: &ModelSettings,
    progress: &mut Progress,
) -> Result<Reply, Problem> {
    if !response.status().is_success() {
        let mut body = Vec::new();
        // The status says enough when the body is too long or breaks off.
        let _ = read_up_to(MAX_ERROR_BYTES, &mut response, &mut body).await;
        return Err(ProviderError::of_status(response.status(), response.headers(), &body).into());
    }
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_lowercase();
    if content_type.contains("html") {
        return Err(Problem::WebPage);
    }
    progress.begun = true;
    let mut reader = format_of(settings.api).reader();
    if content_type.contains("json") {
        read_document(response, reader.as_mut(), progress).await?;
    } else {
        read_events(response, reader.as_mut(), progress).await?;
    }
    let draft = reader.finish(progress)?;
    limits::admit(&draft)?;
    Ok(into_reply(draft, settings, progress))
}

pub(crate) async fn read_up_to(
    limit: usize,
    response: &mut Response,
    body: &mut Vec<u8>,
) -> Result<(), Problem> {
    while let Some(chunk) = response.chunk().await.map_err(Problem::transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Err(Excess::Event.into());
        }
    }
    Ok(())
}

async fn read_document(
    mut response: Response,
    reader: &mut dyn Reader,
    progress: &mut Progress,
) -> Result<(), Problem> {
    let mut body = Vec::new();
    read_up_to(MAX_EVENT_BYTES, &mut response, &mut body).await?;
    let document = limits::parse(&body)?;
    reader.document(&document, progress);
    match ProviderError::inside(&document) {
        None => Ok(()),
        Some(refusal) => {
            progress.begun = progress.reported.total() > 0;
            Err(refusal.into())
        }
    }
}

async fn read_events(
    response: Response,
    reader: &mut dyn Reader,
    progress: &mut Progress,
) -> Result<(), Problem> {
    let mut size = 0;
    let bytes = response.bytes_stream().map(|chunk| {
        let chunk = chunk.map_err(Problem::transport)?;
        size += chunk.len();
        if size > MAX_REPLY_BYTES { Err(Problem::from(Excess::Reply)) } else { Ok(chunk) }
    });
    let mut events = std::pin::pin!(SseByteStream::new(bytes));
    let mut is_first = true;
    while !progress.closed {
        let Some(event) = events.next().await else { return Ok(()) };
        let data = event.map_err(stream_problem)?.data.unwrap_or_default();
        match data.trim() {
            "" => {}
            "[DONE]" => break,
            data => {
                let event = limits::parse(data.as_bytes())?;
                reader.event(&event, progress);
                if let Some(refusal) = ProviderError::inside(&event) {
                    progress.begun = !is_first;
                    return Err(refusal.into());
                }
                is_first = false;
            }
        }
    }
    let _ = tokio::time::timeout(LINGER, events.next()).await;
    Ok(())
}

fn stream_problem(error: sse_stream::Error) -> Problem {
    match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast::<Problem>().map_or_else(Problem::unreadable, |problem| *problem)
        }
        other => Problem::unreadable(other),
    }
}

fn into_reply(draft: Draft, settings: &ModelSettings, progress: &Progress) -> Reply {
    let Draft { text, mut calls, mut ending, reason, blocks } = draft;
    if ending == Ending::Withheld {
        let withheld_for = Some(match one_line(&reason, REASON_WIDTH) {
            reason if is_broken_call(&reason) => format!(
                "{reason}, so call only the tools on offer, a few at a time, with arguments that \
                 are valid JSON"
            ),
            reason => reason,
        });
        return Reply { text, ending, withheld_for, ..Reply::default() };
    }
    // llama.cpp calls a reply complete even when a limit cut it short.
    let used = progress.reported;
    let is_at_limit = settings.max_output_tokens.is_some_and(|cap| used.output >= cap)
        || settings.context_window.is_some_and(|window| used.total() >= window);
    if is_at_limit
        && calls.last().is_none_or(|call| serde_json::from_str::<Value>(&call.arguments).is_err())
    {
        ending = Ending::Length;
    }
    for call in calls.iter_mut().filter(|call| call.arguments.trim().is_empty()) {
        "{}".clone_into(&mut call.arguments);
    }
    let native =
        blocks.map(|blocks| Native { api: settings.api, model: settings.name.clone(), blocks });
    Reply { text, calls, ending, withheld_for: None, native }
}
