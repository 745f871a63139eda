use axum::Json;
use serde::Deserialize;

use super::extract::{Auth, PathParams, QueryParams};
use crate::Result;
use crate::cases::Page;

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct OutputQuery {
    /// The `next` of the last answer.
    cursor: Option<String>,
}

/// Get the lines that a live run's outside agent has printed
///
/// Ask again with `next` for the lines since. There are none once the run has stopped, or if a
/// fleet's worker on another machine drives it.
#[utoipa::path(
    get, path = "/v1/runs/{run}/output", params(OutputQuery),
    responses((status = 200, body = ref("#/components/schemas/AnyValuePage"))),
)]
pub(super) async fn list_output(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    QueryParams(OutputQuery { cursor }): QueryParams<OutputQuery>,
) -> Result<Json<Page<String>>> {
    service.output(&caller, &run, cursor).await.map(Json)
}
