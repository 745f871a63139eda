use axum::Json;
use axum::http::StatusCode;

use super::extract::{Auth, Body, PathParams, QueryParams};
use crate::access::{Minted, NewToken, Token};
use crate::cases::{Page, Paging};
use crate::{Caller, Result};

/// Make a token, and get its secret this once
#[utoipa::path(
    post, path = "/v1/tokens",
    request_body = ref("#/components/schemas/NewToken"),
    responses((status = 201, body = ref("#/components/schemas/Minted"))),
)]
pub(super) async fn create_token(
    Auth(service, caller): Auth,
    Body(new): Body<NewToken>,
) -> Result<(StatusCode, Json<Minted>)> {
    Ok((StatusCode::CREATED, Json(service.create_token(&caller, new).await?)))
}

/// List the tokens, newest first
#[utoipa::path(
    get, path = "/v1/tokens", params(Paging),
    responses((status = 200, body = ref("#/components/schemas/TokenPage"))),
)]
pub(super) async fn list_tokens(
    Auth(service, caller): Auth,
    QueryParams(paging): QueryParams<Paging>,
) -> Result<Json<Page<Token>>> {
    service.tokens(&caller, paging).await.map(Json)
}

/// Revoke a token by its id, or all with a name
#[utoipa::path(
    delete, path = "/v1/tokens/{token}",
    responses((status = 200, body = ref("#/components/schemas/Tokens"))),
)]
pub(super) async fn revoke_token(
    Auth(service, caller): Auth,
    PathParams(token): PathParams<String>,
) -> Result<Json<Vec<Token>>> {
    service.revoke_token(&caller, &token).await.map(Json)
}

/// Show the name and the rights of your own token
#[utoipa::path(
    get, path = "/v1/whoami",
    responses((status = 200, body = ref("#/components/schemas/Caller"))),
)]
pub(super) async fn whoami(Auth(_service, caller): Auth) -> Json<Caller> {
    Json(caller)
}
