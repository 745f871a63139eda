use axum::Json;
use axum::http::StatusCode;

use super::extract::{Auth, Body, PathParams, QueryParams};
use crate::Result;
use crate::cases::{EvalRow, EvalView, NewEval, Page, Paging};

/// Run a suite
///
/// Answers once the eval has begun. The same call resumes one that was cut short.
#[utoipa::path(
    post, path = "/v1/evals",
    request_body = ref("#/components/schemas/NewEval"),
    responses((status = 202, body = ref("#/components/schemas/EvalView"))),
)]
pub(super) async fn start_eval(
    Auth(service, caller): Auth,
    Body(new): Body<NewEval>,
) -> Result<(StatusCode, Json<EvalView>)> {
    Ok((StatusCode::ACCEPTED, Json(service.start_eval(&caller, new).await?)))
}

/// List the evals, newest first
#[utoipa::path(
    get, path = "/v1/evals", params(Paging),
    responses((status = 200, body = ref("#/components/schemas/EvalRowPage"))),
)]
pub(super) async fn list_evals(
    Auth(service, caller): Auth,
    QueryParams(paging): QueryParams<Paging>,
) -> Result<Json<Page<EvalRow>>> {
    service.evals(&caller, paging).await.map(Json)
}

/// Show an eval's report so far
#[utoipa::path(
    get, path = "/v1/evals/{eval}",
    responses((status = 200, body = ref("#/components/schemas/EvalView"))),
)]
pub(super) async fn show_eval(
    Auth(service, caller): Auth,
    PathParams(eval): PathParams<String>,
) -> Result<Json<EvalView>> {
    service.eval(&caller, &eval).await.map(Json)
}

/// Stop an eval or a gate, and cancel its runs
///
/// Answers at once. Poll it until it is no longer `running`.
#[utoipa::path(
    post, path = "/v1/evals/{eval}/cancel",
    responses((status = 200, body = ref("#/components/schemas/EvalView"))),
)]
pub(super) async fn cancel_eval(
    Auth(service, caller): Auth,
    PathParams(eval): PathParams<String>,
) -> Result<Json<EvalView>> {
    service.cancel_eval(&caller, &eval).await.map(Json)
}
