use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use donegate_control::release::Difference;

use super::extract::{Asked, Body, Route};
use crate::cases::{
    EvalConduct, EvalView, NewRelease, Page, Paging, ReleaseRow, ReleaseView, RolloutView,
};
use crate::{Caller, Result, Service};

/// Record a configuration
#[utoipa::path(
    post, path = "/v1/releases",
    request_body = ref("#/components/schemas/NewRelease"),
    responses((status = 201, body = ref("#/components/schemas/ReleaseView"))),
)]
pub(super) async fn create_release(
    State(service): State<Service>,
    caller: Caller,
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
    State(service): State<Service>,
    caller: Caller,
    Asked(paging): Asked<Paging>,
) -> Result<Json<Page<ReleaseRow>>> {
    service.releases(&caller, paging).await.map(Json)
}

/// Show what a release pins, and every decision about its name
#[utoipa::path(
    get, path = "/v1/releases/{release}",
    responses((status = 200, body = ref("#/components/schemas/ReleaseView"))),
)]
pub(super) async fn show_release(
    State(service): State<Service>,
    caller: Caller,
    Route(release): Route<String>,
) -> Result<Json<ReleaseView>> {
    service.release(&caller, &release).await.map(Json)
}

/// Show what differs between two releases
#[utoipa::path(
    get, path = "/v1/releases/{release}/diff/{other}",
    responses((status = 200, body = ref("#/components/schemas/Differences"))),
)]
pub(super) async fn diff_releases(
    State(service): State<Service>,
    caller: Caller,
    Route((old, new)): Route<(String, String)>,
) -> Result<Json<Vec<Difference>>> {
    service.release_diff(&caller, &old, &new).await.map(Json)
}

/// Hold a release to its gate
///
/// Answers once the eval has begun. That has its `gate` once it is no longer `running`.
#[utoipa::path(
    post, path = "/v1/releases/{release}/gate",
    request_body = ref("#/components/schemas/EvalConduct"),
    responses((status = 202, body = ref("#/components/schemas/EvalView"))),
)]
pub(super) async fn gate(
    State(service): State<Service>,
    caller: Caller,
    Route(release): Route<String>,
    Body(how): Body<EvalConduct>,
) -> Result<(StatusCode, Json<EvalView>)> {
    Ok((StatusCode::ACCEPTED, Json(service.gate(&caller, &release, how).await?)))
}

/// Have a release that has passed its gate serve its name
#[utoipa::path(
    post, path = "/v1/releases/{release}/promote",
    responses((status = 200, body = ref("#/components/schemas/RolloutView"))),
)]
pub(super) async fn promote(
    State(service): State<Service>,
    caller: Caller,
    Route(release): Route<String>,
) -> Result<Json<RolloutView>> {
    service.promote(&caller, &release).await.map(Json)
}

/// Start a canary, by an id, or have a name's canary judged
#[utoipa::path(
    post, path = "/v1/releases/{release}/canary",
    responses((status = 200, body = ref("#/components/schemas/RolloutView"))),
)]
pub(super) async fn canary(
    State(service): State<Service>,
    caller: Caller,
    Route(release): Route<String>,
) -> Result<Json<RolloutView>> {
    service.canary(&caller, &release).await.map(Json)
}

/// End a name's canary, or else return to the release that served before
#[utoipa::path(
    post, path = "/v1/releases/{release}/rollback",
    responses((status = 200, body = ref("#/components/schemas/RolloutView"))),
)]
pub(super) async fn rollback(
    State(service): State<Service>,
    caller: Caller,
    Route(name): Route<String>,
) -> Result<Json<RolloutView>> {
    service.rollback(&caller, &name).await.map(Json)
}
