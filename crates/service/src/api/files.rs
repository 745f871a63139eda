use axum::response::IntoResponse;
use serde::Deserialize;

use super::extract::{Auth, PathParams, QueryParams};
use crate::Result;

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct FilesQuery {
    /// All the files, and not only those that changed. It takes the right to steer the run.
    whole: Option<bool>,
}

/// Get a run's files, as `donegate apply` and `donegate checkout` read them
///
/// The format is the command line's own. `Donegate-Status` has the run's status with these files,
/// and `Donegate-Base` a fingerprint of those that it began with.
#[utoipa::path(
    get, path = "/v1/runs/{run}/files", params(FilesQuery),
    responses((status = 200, body = String, content_type = "application/octet-stream")),
)]
pub(super) async fn bundle_files(
    Auth(service, caller): Auth,
    PathParams(run): PathParams<String>,
    QueryParams(FilesQuery { whole }): QueryParams<FilesQuery>,
) -> Result<impl IntoResponse> {
    let (status, base, bundle) = service.files(&caller, &run, whole.unwrap_or_default()).await?;
    let base = base.map(|it| it.to_string()).unwrap_or_default();
    Ok(([("donegate-status", status.to_string()), ("donegate-base", base)], bundle))
}
