use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Asked, Body, Route};
use crate::cases::{Approval, Decided, Message, Page, Paging, Ruling};
use crate::{Caller, Result, Service};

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
    State(service): State<Service>,
    caller: Caller,
    Asked(paging): Asked<Paging>,
) -> Result<Json<Page<Approval>>> {
    service.approvals(&caller, paging).await.map(Json)
}

/// Approve a request, exactly as its preview shows it
#[utoipa::path(
    post, path = "/v1/approvals/{request}/approve",
    responses((status = 200, body = ref("#/components/schemas/Decided"))),
)]
pub(super) async fn approve(
    State(service): State<Service>,
    caller: Caller,
    Route(request): Route<String>,
) -> Result<Json<Decided>> {
    service.decide(&caller, &request, Ruling::Approve).await.map(Json)
}

/// Deny a request
#[utoipa::path(
    post, path = "/v1/approvals/{request}/deny",
    request_body = ref("#/components/schemas/Denial"),
    responses((status = 200, body = ref("#/components/schemas/Decided"))),
)]
pub(super) async fn deny(
    State(service): State<Service>,
    caller: Caller,
    Route(request): Route<String>,
    Body(Denial { reason }): Body<Denial>,
) -> Result<Json<Decided>> {
    service.decide(&caller, &request, Ruling::Deny { reason }).await.map(Json)
}

/// Answer an agent's question
#[utoipa::path(
    post, path = "/v1/approvals/{request}/answer",
    request_body = ref("#/components/schemas/Message"),
    responses((status = 200, body = ref("#/components/schemas/Decided"))),
)]
pub(super) async fn answer(
    State(service): State<Service>,
    caller: Caller,
    Route(request): Route<String>,
    Body(Message { text }): Body<Message>,
) -> Result<Json<Decided>> {
    service.decide(&caller, &request, Ruling::Answer { text }).await.map(Json)
}
