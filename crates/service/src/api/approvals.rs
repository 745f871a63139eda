use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Auth, Body, PathParams, QueryParams};
use crate::Result;
use crate::cases::{Approval, ApprovalAction, Decided, Message, Page, Paging};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Denial {
    /// What to tell the agent.
    #[serde(default)]
    reason: Option<String>,
}

/// List the requests that wait for a person
#[utoipa::path(
    get, path = "/v1/approvals", params(Paging),
    responses((status = 200, body = ref("#/components/schemas/ApprovalPage"))),
)]
pub(super) async fn list_approvals(
    Auth(service, caller): Auth,
    QueryParams(paging): QueryParams<Paging>,
) -> Result<Json<Page<Approval>>> {
    service.approvals(&caller, paging).await.map(Json)
}

/// Approve a request, exactly as its preview shows it
#[utoipa::path(
    post, path = "/v1/approvals/{request}/approve",
    responses((status = 200, body = ref("#/components/schemas/Decided"))),
)]
pub(super) async fn approve(
    Auth(service, caller): Auth,
    PathParams(request): PathParams<String>,
) -> Result<Json<Decided>> {
    service.decide(&caller, &request, ApprovalAction::Approve).await.map(Json)
}

/// Deny a request
#[utoipa::path(
    post, path = "/v1/approvals/{request}/deny",
    request_body = ref("#/components/schemas/Denial"),
    responses((status = 200, body = ref("#/components/schemas/Decided"))),
)]
pub(super) async fn deny(
    Auth(service, caller): Auth,
    PathParams(request): PathParams<String>,
    Body(Denial { reason }): Body<Denial>,
) -> Result<Json<Decided>> {
    service.decide(&caller, &request, ApprovalAction::Deny { reason }).await.map(Json)
}

/// Answer an agent's question
#[utoipa::path(
    post, path = "/v1/approvals/{request}/answer",
    request_body = ref("#/components/schemas/Message"),
    responses((status = 200, body = ref("#/components/schemas/Decided"))),
)]
pub(super) async fn answer(
    Auth(service, caller): Auth,
    PathParams(request): PathParams<String>,
    Body(Message { text }): Body<Message>,
) -> Result<Json<Decided>> {
    service.decide(&caller, &request, ApprovalAction::Answer { text }).await.map(Json)
}
