use axum::Json;
use axum::http::StatusCode;
use donegate_control::release::Difference;

use super::extract::{Auth, Body, PathParams, QueryParams};
use crate::Result;
use crate::cases::{
    EvalConduct, EvalView, NewRelease, Page, Paging, ReleaseRow, ReleaseView, RolloutView,
};

/// Record a configuration
#[utoipa::path(
    post, path = "/v1/releases",
    request_body = ref("#/components/schemas/NewRelease"),
    responses((status = 201, body = ref("#/components/schemas/ReleaseView"))),
)]
pub(super) async fn create_release(
    Auth(service, caller): Auth,
    Body(new): Body<NewRelease>,
) -> Result<(StatusCode, Json<ReleaseView>)> {
    Ok((StatusCode::CREATED, Json(service.create_release(&caller, new).await?)))
}

/// List the releases, newest first
#[utoipa::path(
    get, path = "/v1/releases", params(Paging),
    responses((status = 200, body = ref("#/components/schemas/ReleaseRowPage"))),
)]
pub(super) async fn list_releases(
    Auth(service, caller): Auth,
    QueryParams(paging): QueryParams<Paging>,
) -> Result<Json<Page<ReleaseRow>>> {
    service.releases(&caller, paging).await.map(Json)
}

/// Show what a release pins, and every decision about its name
#[utoipa::path(
    get, path = "/v1/releases/{release}",
    responses((status = 200, body = ref("#/components/schemas/ReleaseView"))),
)]
pub(super) async fn show_release(
    Auth(service, caller): Auth,
    PathParams(release): PathParams<String>,
) -> Result<Json<ReleaseView>> {
    service.release(&caller, &release).await.map(Json)
}

/// Show what differs between two releases
#[utoipa::path(
    get, path = "/v1/releases/{release}/diff/{other}",
    responses((status = 200, body = ref("#/components/schemas/Differences"))),
)]
pub(super) async fn diff_releases(
    Auth(service, caller): Auth,
    PathParams((old, new)): PathParams<(String, String)>,
) -> Result<Json<Vec<Difference>>> {
    service.release_diff(&caller, &old, &new).await.map(Json)
}

/// Test a release against its gate
///
/// Answers once the eval has begun. The eval has its `gate` once it is no longer `running`.
#[utoipa::path(
    post, path = "/v1/releases/{release}/gate",
    request_body = ref("#/components/schemas/EvalConduct"),
    responses((status = 202, body = ref("#/components/schemas/EvalView"))),
)]
pub(super) async fn gate(
    Auth(service, caller): Auth,
    PathParams(release): PathParams<String>,
    Body(how): Body<EvalConduct>,
) -> Result<(StatusCode, Json<EvalView>)> {
    Ok((StatusCode::ACCEPTED, Json(service.gate(&caller, &release, how).await?)))
}

/// Put a release that has passed its gate into service
#[utoipa::path(
    post, path = "/v1/releases/{release}/promote",
    responses((status = 200, body = ref("#/components/schemas/RolloutView"))),
)]
pub(super) async fn promote(
    Auth(service, caller): Auth,
    PathParams(release): PathParams<String>,
) -> Result<Json<RolloutView>> {
    service.promote(&caller, &release).await.map(Json)
}

/// Start a canary, by an id, or have a name's canary judged
#[utoipa::path(
    post, path = "/v1/releases/{release}/canary",
    responses((status = 200, body = ref("#/components/schemas/RolloutView"))),
)]
pub(super) async fn canary(
    Auth(service, caller): Auth,
    PathParams(release): PathParams<String>,
) -> Result<Json<RolloutView>> {
    service.canary(&caller, &release).await.map(Json)
}

/// End a name's canary, or else return to the release that served before
#[utoipa::path(
    post, path = "/v1/releases/{release}/rollback",
    responses((status = 200, body = ref("#/components/schemas/RolloutView"))),
)]
pub(super) async fn rollback(
    Auth(service, caller): Auth,
    PathParams(name): PathParams<String>,
) -> Result<Json<RolloutView>> {
    service.rollback(&caller, &name).await.map(Json)
}
