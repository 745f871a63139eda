//! The inbox, and decisions.

use axum::extract::{Path, Query};
use axum::response::{Redirect, Response};
use donegate_core::run::{Resolution, RunResult, Waiting};
use minijinja::{Value, context};

use super::viewer::{PageQuery, Viewer};
use crate::access::Role;
use crate::cases::ApprovalAction;
use crate::{Kind, Result};

pub(super) async fn inbox(viewer: Viewer, Query(query): Query<PageQuery>) -> Result<Response> {
    let page = viewer.service.approvals(&viewer.caller, query.into()).await?;
    let mut requests = Vec::new();
    for approval in &page.items {
        let run = viewer.service.show(&viewer.caller, &approval.request.run_id).await?;
        requests.push(card(&viewer, &run, &approval.request).await?);
    }
    let pager = viewer.pager(page.next.as_deref());
    viewer.page("approvals.html", context! { requests, pager }).await
}

/// A request, and what this viewer may do about it.
pub(super) async fn card(viewer: &Viewer, run: &RunResult, request: &Waiting) -> Result<Value> {
    let Viewer { service, caller, .. } = viewer;
    let is_approver = caller.has(Role::Approve);
    let is_barred = is_approver && service.forbids_own(caller, run).await?;
    Ok(context! {
        goal => run.goal,
        repo => run.repo.to_string_lossy(),
        submitter => run.submitter,
        may_approve => is_approver && !is_barred,
        may_reply => is_approver || caller.steers(run),
        is_barred,
        ..Value::from_serialize(request)
    })
}

pub(super) async fn decide(
    viewer: Viewer,
    Path((request, verb)): Path<(String, String)>,
) -> Result<Redirect> {
    let text = viewer.form.get("text");
    let action = match verb.as_str() {
        "approve" => ApprovalAction::Approve,
        "deny" => ApprovalAction::Deny { reason: Some(text) },
        "answer" => ApprovalAction::Answer { text },
        _ => return Err(Kind::NotFound.error("approve, deny or answer the request")),
    };
    let (run, goes_on) = match viewer.service.decide(&viewer.caller, &request, action).await {
        Ok(decided) => (decided.run_id, decided.goes_on),
        // The same person may have said the same in another tab, or to another server.
        Err(error) if error.kind == Kind::Conflict => {
            let earlier = viewer.service.decision(&viewer.caller, &request).await?;
            let same = earlier.filter(|(_, resolution)| match (resolution, verb.as_str()) {
                (Resolution::Approved { by }, "approve")
                | (Resolution::Denied { by, .. }, "deny") => *by == viewer.caller.name,
                _ => false,
            });
            (same.ok_or(error)?.0, true)
        }
        Err(error) => return Err(error),
    };
    let done = if goes_on { verb.as_str() } else { "decide" };
    Ok(Redirect::to(&match viewer.form.get("from").as_str() {
        "approvals" => format!("/console/approvals?done={done}"),
        _ => format!("/console/runs/{run}?done={done}"),
    }))
}
