//! The list of runs, and the pages of one.

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use donegate_core::digest::Digest;
use donegate_core::run::{Recheck, RunResult, Status};
use donegate_core::text::clip;
use minijinja::{Value, context};
use serde::Deserialize;
use serde_json::json;

use super::viewer::{PageQuery, Viewer};
use super::{approvals, patch, timeline};
use crate::access::Role;
use crate::cases::{Accept, Paging, RunQuery, has_ended};
use crate::{Kind, Result};

/// Holds the `data-version` of the browser's page. The reply is 204 if the page is current.
const VERSION_HEADER: &str = "x-page-version";
const MAX_ENTRIES: usize = 300;
const MAX_REQUEST_SHOWN: usize = 1 << 20;

/// A form sends its empty fields too.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filters {
    status: String,
    repo: String,
    submitter: String,
}

pub(super) async fn list(
    viewer: Viewer,
    Query(filters): Query<Filters>,
    Query(PageQuery { cursor, limit }): Query<PageQuery>,
) -> Result<Response> {
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let (repo, submitter) = (given(&filters.repo), given(&filters.submitter));
    let status = given(&filters.status).map(|it| serde_json::from_value(it.to_lowercase().into()));
    let status = status.transpose().map_err(|_| {
        Kind::Invalid.error("there is no such status. Choose one in the list of runs")
    })?;
    let filters = context! { status, repo, submitter };
    let query = RunQuery { status, repo, submitter, cursor, limit };
    let page = viewer.service.list(&viewer.caller, query).await?;
    let pager = viewer.pager(page.next.as_deref());
    viewer.page("runs.html", context! { runs => page.items, filters, pager }).await
}

#[derive(Deserialize)]
pub(super) struct TimelineQuery {
    before: Option<u64>,
}

pub(super) async fn timeline(
    viewer: Viewer,
    Path(run): Path<String>,
    Query(TimelineQuery { before }): Query<TimelineQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let Viewer { service, caller, .. } = &viewer;
    let run = service.show(caller, &run).await?;
    if let Some(seq) = cached_seq(&headers, &run) {
        let paging = Paging { cursor: Some(seq.into()), limit: Some(1) };
        if service.events(caller, &run.run_id, paging).await?.items.is_empty() {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
    }
    let records = service.records(caller, &run.run_id).await?;
    let mut entries = timeline::of(&records);
    entries.retain(|entry| before.is_none_or(|before| entry.seq < before));
    let earlier = entries.drain(..entries.len().saturating_sub(MAX_ENTRIES)).count();
    let values = context! { entries, earlier, before, seq => records.len() };
    run_page(&viewer, "timeline.html", &run, values).await
}

pub(super) async fn step(
    viewer: Viewer,
    Path((run, step)): Path<(String, u32)>,
) -> Result<Response> {
    let run = viewer.service.show(&viewer.caller, &run).await?;
    let seen = viewer.service.context(&viewer.caller, &run.run_id, step).await?;
    let body = clip(&format!("{:#}", seen.request), MAX_REQUEST_SHOWN);
    viewer.page("step.html", context! { run, manifest => seen.manifest, body }).await
}

pub(super) async fn diff(
    viewer: Viewer,
    Path(run): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let run = viewer.service.show(&viewer.caller, &run).await?;
    if cached_seq(&headers, &run).is_some() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let patch = match run.changed_files.is_empty() {
        true => Vec::new(),
        false => viewer.service.diff(&viewer.caller, &run.run_id).await?,
    };
    run_page(&viewer, "diff.html", &run, context! { patch => patch::read(&patch) }).await
}

pub(super) async fn evidence(
    viewer: Viewer,
    Path(run): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let run = viewer.service.show(&viewer.caller, &run).await?;
    if cached_seq(&headers, &run).is_some() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let Some(verdict) = &run.final_verification else {
        return run_page(&viewer, "evidence.html", &run, context! {}).await;
    };
    let files = viewer.service.evidence(&viewer.caller, &run.run_id).await?.files;
    let hashes = files.get("hashes.json").map(|it| serde_json::from_str::<serde_json::Value>(it));
    let lists = [
        ("Failed before, pass now", verdict.fixed.lines(usize::MAX)),
        ("Fail on the old source, pass on the new", verdict.proving.lines(usize::MAX)),
        ("Changes to tests", verdict.test_changes.lines(usize::MAX)),
        ("New tests", verdict.added.lines(usize::MAX)),
        ("Checks", verdict.checks.iter().map(ToString::to_string).collect()),
    ];
    let values = context! {
        verdict,
        lists,
        proof => verdict.proof.map(|proof| proof.to_string()),
        tests => verdict.tests.to_string(),
        hashes => hashes.transpose()?,
        files => Vec::from_iter(files.keys()),
    };
    run_page(&viewer, "evidence.html", &run, values).await
}

/// Serves a file of the export as a download, so that a browser never renders it as our page.
pub(super) async fn file(
    viewer: Viewer,
    Path((run, name)): Path<(String, String)>,
) -> Result<Response> {
    let Viewer { service, caller, .. } = &viewer;
    let content = match name.as_str() {
        "change.patch" => Some(service.diff(caller, &run).await?),
        _ => service.evidence(caller, &run).await?.files.remove(&name).map(String::into_bytes),
    };
    let missing = || Kind::NotFound.error("the run has no such file. Its evidence lists them");
    Ok(([(header::CONTENT_DISPOSITION, "attachment")], content.ok_or_else(missing)?)
        .into_response())
}

pub(super) async fn cancel(viewer: Viewer, Path(run): Path<String>) -> Result<Redirect> {
    let run = viewer.service.cancel(&viewer.caller, &run).await?;
    let notice = if has_ended(&run) { "" } else { "?done=cancel" };
    Ok(Redirect::to(&format!("/console/runs/{}{notice}", run.run_id)))
}

pub(super) async fn accept(viewer: Viewer, Path(run): Path<String>) -> Result<Redirect> {
    let seen = Accept { tree: Some(viewer.form.get("tree")) };
    let run = match viewer.service.show(&viewer.caller, &run).await? {
        // A second click finds the first one's work, which the page shows.
        run if run.acceptance.as_ref().is_some_and(|it| Some(&it.tree) == seen.tree.as_ref()) => {
            run
        }
        run => viewer.service.accept(&viewer.caller, &run.run_id, seen).await?,
    };
    Ok(Redirect::to(&format!("/console/runs/{}", run.run_id)))
}

async fn run_page(viewer: &Viewer, tab: &str, run: &RunResult, values: Value) -> Result<Response> {
    let mut requests = Vec::new();
    for request in &run.waiting_on {
        requests.push(approvals::card(viewer, run, request).await?);
    }
    let is_approver = run.status == Status::NeedsReview && viewer.caller.has(Role::Approve);
    let is_barred = is_approver && viewer.service.forbids_own(&viewer.caller, run).await?;
    let values = context! {
        run,
        tab,
        is_barred,
        may_accept => is_approver && !is_barred,
        rechecked => run.recheck.as_ref().map(Recheck::account),
        requests,
        version => version(run),
        is_open => !has_ended(run),
        steers => viewer.caller.steers(run),
        ..values
    };
    viewer.page(tab, values).await
}

fn version(run: &RunResult) -> String {
    Digest::of_json(json!(run)).short()
}

/// If the browser's page shows this same result, the `seq` of the last event on that page.
fn cached_seq<'a>(headers: &'a HeaderMap, run: &RunResult) -> Option<&'a str> {
    let (result, seq) = headers.get(VERSION_HEADER)?.to_str().ok()?.split_once('-')?;
    (result == version(run)).then_some(seq)
}
