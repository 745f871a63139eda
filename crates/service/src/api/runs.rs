use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use donegate_core::run::RunResult;
use serde::Deserialize;
use serde_json::Value;

use super::extract::{Auth, Body, PathParams, QueryParams, header_text};
use crate::Result;
use crate::cases::{
    Accept, Context, Evidence, Fork, Message, NewDelivery, NewVerdict, Page, Paging, Resume,
    RunQuery, Submitted, Table,
};

/// Submit a task
///
/// Answers at once with the run so far. The same `Idempotency-Key` and task give the same run.
#[utoipa::path(
    post, path = "/v1/runs",
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255)),
    request_body = ref("#/components/schemas/Task"),
    responses(
        (status = 201, description = "A new run", body = ref("#/components/schemas/RunResult")),
        (status = 200, description = "The key's run", body = ref("#/components/schemas/RunResult")),
    ),
)]
pub(super) async fn submit_run(
    Auth(service, caller): Auth,
    headers: HeaderMap,
    Body(task): Body<Table>,
) -> Result<impl IntoResponse> {
    let key = header_text(&headers, "Idempotency-Key")?;
    let Submitted { result, is_new } = service.submit(&caller, task, key).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, [(header::LOCATION, format!("/v1/runs/{}", result.run_id))], Json(result)))
}

/// List the runs that you see, newest first
#[utoipa::path(
    get, path = "/v1/runs", params(RunQuery),
    responses((status = 200, body = ref("#/components/schemas/RunResultPage"))),
)]
pub(super) async fn list_runs(
    Auth(service, caller): Auth,
    QueryParams(query): QueryParams<RunQuery>,
) -> Result<Json<Page<RunResult>>> {
    service.list(&caller, query).await.map(Json)
}

/// Show how a run stands
#[utoipa::path(
    get, path = "/v1/runs/{run}",
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn show_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
) -> Result<Json<RunResult>> {
    service.show(&caller, &run).await.map(Json)
}

/// List a run's events, oldest first
///
/// The cursor is the `seq` of the last event that you have.
#[utoipa::path(
    get, path = "/v1/runs/{run}/events", params(Paging),
    responses((status = 200, body = ref("#/components/schemas/AnyValuePage"))),
)]
pub(super) async fn list_events(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    QueryParams(paging): QueryParams<Paging>,
) -> Result<Json<Page<Value>>> {
    service.events(&caller, &run, paging).await.map(Json)
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Seen {
    /// The run's `tree` as you saw it. If it has another now, the answer is 409.
    tree: Option<String>,
}

/// Get a run's change as a patch for `git apply`
#[utoipa::path(
    get, path = "/v1/runs/{run}/diff", params(Seen),
    responses((status = 200, body = String, content_type = "text/x-diff")),
)]
pub(super) async fn diff_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    QueryParams(Seen { tree }): QueryParams<Seen>,
) -> Result<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, "text/x-diff")], service.diff(&caller, &run, tree).await?))
}

/// Record that you have applied a run to a copy of your own
#[utoipa::path(
    post, path = "/v1/runs/{run}/applied", params(Seen),
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn note_applied(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    QueryParams(Seen { tree }): QueryParams<Seen>,
) -> Result<Json<RunResult>> {
    service.note_applied(&caller, &run, tree).await.map(Json)
}

/// Get a run's summary, hashes, settings and test reports
#[utoipa::path(
    get, path = "/v1/runs/{run}/evidence",
    responses((status = 200, body = ref("#/components/schemas/Evidence"))),
)]
pub(super) async fn show_evidence(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
) -> Result<Json<Evidence>> {
    service.evidence(&caller, &run).await.map(Json)
}

/// Show what the model saw at one step
#[utoipa::path(
    get, path = "/v1/runs/{run}/context/{step}",
    responses((status = 200, body = ref("#/components/schemas/Context"))),
)]
pub(super) async fn show_context(
    Auth(service, caller): Auth,
    PathParams((run, step)): PathParams<(String, u32)>,
) -> Result<Json<Context>> {
    service.context(&caller, &run, step).await.map(Json)
}

/// Stop a run
///
/// Answers once it has stopped, or after ten seconds.
#[utoipa::path(
    post, path = "/v1/runs/{run}/cancel",
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn cancel_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
) -> Result<Json<RunResult>> {
    service.cancel(&caller, &run).await.map(Json)
}

/// Queue a run that could not run, or that gets a larger budget
#[utoipa::path(
    post, path = "/v1/runs/{run}/resume",
    request_body = ref("#/components/schemas/Resume"),
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn resume_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    Body(resume): Body<Resume>,
) -> Result<Json<RunResult>> {
    service.resume(&caller, &run, resume).await.map(Json)
}

/// Follow up on a finished run, or send a message to a live one
#[utoipa::path(
    post, path = "/v1/runs/{run}/continue",
    request_body = ref("#/components/schemas/Message"),
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn continue_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    Body(message): Body<Message>,
) -> Result<Json<RunResult>> {
    service.follow_up(&caller, &run, message.text).await.map(Json)
}

/// Start a new run from one of your own, after one of its steps
#[utoipa::path(
    post, path = "/v1/runs/{run}/fork",
    request_body = ref("#/components/schemas/Fork"),
    responses((status = 201, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn fork_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    Body(fork): Body<Fork>,
) -> Result<(StatusCode, Json<RunResult>)> {
    Ok((StatusCode::CREATED, Json(service.fork(&caller, &run, fork).await?)))
}

/// Accept a run that needs review
#[utoipa::path(
    post, path = "/v1/runs/{run}/accept",
    request_body = ref("#/components/schemas/Accept"),
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn accept_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    Body(accept): Body<Accept>,
) -> Result<Json<RunResult>> {
    service.accept(&caller, &run, accept).await.map(Json)
}

/// Deliver a run that is verified, accepted or needs review
///
/// Answers once the run is queued. Each step then waits for approval, unless a rule approves it.
#[utoipa::path(
    post, path = "/v1/runs/{run}/deliver",
    request_body = ref("#/components/schemas/NewDelivery"),
    responses((status = 200, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn deliver_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    Body(new): Body<NewDelivery>,
) -> Result<Json<RunResult>> {
    service.deliver(&caller, &run, new).await.map(Json)
}

/// Start a run that judges a finished one's tree again
#[utoipa::path(
    post, path = "/v1/runs/{run}/recheck",
    request_body = ref("#/components/schemas/NewVerdict"),
    responses((status = 201, body = ref("#/components/schemas/RunResult"))),
)]
pub(super) async fn recheck_run(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    Body(new): Body<NewVerdict>,
) -> Result<(StatusCode, Json<RunResult>)> {
    Ok((StatusCode::CREATED, Json(service.recheck(&caller, &run, new).await?)))
}
