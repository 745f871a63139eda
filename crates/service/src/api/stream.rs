use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::StreamExt;

use super::extract::{Auth, PathParams, header_text, malformed};
use crate::Result;
use crate::cases::StreamItem;

/// Follow a run live, as server-sent events
///
/// Each unnamed event is a line of the trace, with its `seq` as the id. A `status` event has the
/// run's result: at first, and whenever its status or its open requests change. The stream ends
/// after the status of a finished run. If it ends otherwise, perhaps with an `error` event, ask
/// again with `Last-Event-ID`.
#[utoipa::path(
    get, path = "/v1/runs/{run}/stream",
    params(("Last-Event-ID" = Option<u64>, Header, nullable = false)),
    responses((status = 200, body = String, content_type = "text/event-stream")),
)]
pub(super) async fn follow_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let after = header_text(&headers, "Last-Event-ID")?.filter(|id| !id.is_empty());
    let after = after.map_or(Ok(0), str::parse);
    let after = after.map_err(|_| malformed("`Last-Event-ID` is not the `seq` of an event"))?;
    let events = service.follow(&caller, &run, after).await?.map(|item| match item {
        Ok(StreamItem::Event { seq, json }) => Ok(Event::default().id(seq.to_string()).data(json)),
        Ok(StreamItem::Status(result)) => Event::default().event("status").json_data(result),
        Err(error) => Event::default().event("error").json_data(error),
    });
    // Keeps nginx from holding the events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())))
}
