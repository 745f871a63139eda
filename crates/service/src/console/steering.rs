//! What a person does to a run. A decision names the tree that its page showed.

use axum::extract::Path;
use axum::response::{Redirect, Response};
use donegate_core::run::{RunResult, Status, StopReason};
use minijinja::{Value, context};
use serde_json::json;

use super::forms::number_or_text;
use super::viewer::Viewer;
use crate::access::Role;
use crate::cases::{Accept, NewDelivery, NewVerdict, Resume, Table, has_ended, require_tree};
use crate::{Kind, Result};

/// Which buttons the run's page has. Each use case checks its caller again.
pub(super) async fn offers(viewer: &Viewer, run: &RunResult) -> Result<Value> {
    let Viewer { service, caller, .. } = viewer;
    let (is_over, is_ours) = (has_ended(run), run.submitter.is_some() && run.eval.is_none());
    let is_approver = is_over && caller.has(Role::Approve);
    let is_barred = is_approver && service.forbids_own(caller, run).await?;
    let (decides, drives) = (is_approver && !is_barred, is_ours && caller.steers(run));
    let budget = match run.stop_reason.filter(|it| drives && it.is_budget()) {
        Some(spent) => service.other_limit(&run.run_id, spent).await?,
        None => None,
    };
    let has_change = is_ours && !run.changed_files.is_empty();
    let is_deliverable = run.success || run.status.went_to_review();
    Ok(context! {
        is_barred,
        budget,
        cancel => !is_over && caller.steers(run),
        tell => drives && run.has_agent,
        resume => budget.is_some() || (drives && run.stop_reason == Some(StopReason::Error)),
        accept => decides && run.status == Status::NeedsReview,
        recheck => decides && has_change,
        deliver => has_change && is_deliverable && caller.delivers(run),
    })
}

pub(super) async fn act(
    viewer: Viewer,
    Path((run, verb)): Path<(String, String)>,
) -> Result<Redirect> {
    let Viewer { service, caller, form, .. } = &viewer;
    let tree = Some(form.get("tree"));
    let run = match verb.as_str() {
        "cancel" => service.cancel(caller, &run).await?,
        "continue" => service.follow_up(caller, &run, form.get("text")).await?,
        "resume" => {
            let limit = form.given("limit").map(number_or_text);
            let budget = Table::from_iter(form.given("budget").zip(limit));
            service.resume(caller, &run, Resume { budget }).await?
        }
        "accept" => match service.show(caller, &run).await? {
            // Somebody has done it already, and the page says who.
            run if run.acceptance.as_ref().is_some_and(|it| Some(&it.tree) == tree.as_ref()) => run,
            run => service.accept(caller, &run.run_id, Accept { tree }).await?,
        },
        "recheck" => {
            let (mut verify, tests) = (Table::new(), form.lines("may_change"));
            verify.extend(form.given("refactor").map(|_| ("refactor".to_owned(), json!(true))));
            verify.extend((!tests.is_empty()).then(|| ("may_change".to_owned(), json!(tests))));
            service.recheck(caller, &run, NewVerdict { verify, tree }).await?
        }
        "deliver" => {
            let to = serde_json::from_value(json!([form.get("to")]));
            let to = to.map_err(|_| Kind::Invalid.error("choose where to deliver the run"))?;
            service.deliver(caller, &run, NewDelivery { to, tree }).await?
        }
        _ => return Err(Kind::NotFound.error("a run has no such button. Reload its page")),
    };
    Ok(Redirect::to(&format!("/console/runs/{}?done={verb}", run.run_id)))
}

/// It has a page of its own, since finding the steps reads the repository's settings.
pub(super) async fn delivery(viewer: Viewer, Path(run): Path<String>) -> Result<Response> {
    let run = viewer.service.show(&viewer.caller, &run).await?;
    require_tree(run.tree.as_deref(), viewer.asked("tree").as_deref())?;
    let steps = viewer.service.deliveries(&viewer.caller, &run.run_id).await?;
    viewer.page("delivery.html", context! { run, steps }).await
}
