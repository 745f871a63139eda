//! The list of runs, and the pages of one.

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use donegate_core::digest::Digest;
use donegate_core::run::{Recheck, RunResult, Status};
use donegate_core::text::clip;
use minijinja::{Value, context};
use serde::Deserialize;
use serde_json::json;

use super::diff::Focus;
use super::findings::{self, Mention};
use super::viewer::{PageQuery, Viewer};
use super::{approvals, steering, timeline};
use crate::cases::{Evidence, Paging, RunQuery, has_ended, require_tree};
use crate::{Kind, Result};

/// Holds the `data-version` of the browser's page. The reply is 204 if the page is current.
const VERSION_HEADER: &str = "x-page-version";
const MAX_ENTRIES: usize = 300;
const MAX_REQUEST_SHOWN: usize = 1 << 20;

pub(super) async fn list(
    viewer: Viewer,
    Query(PageQuery { cursor, limit }): Query<PageQuery>,
) -> Result<Response> {
    let [goal, status, repo, submitter, since, until, evals] =
        ["goal", "status", "repo", "submitter", "since", "until", "evals"]
            .map(|name| viewer.asked(name));
    let status = status.map(|it| it.to_lowercase());
    let filters = context! { goal, status, repo, submitter, since, until, evals };
    let (status, queued) = match status.as_deref() {
        None => (None, None),
        Some("queued") => (Some(Status::Running), Some(true)),
        Some(name) => {
            let status = serde_json::from_value(name.into()).map_err(|_| {
                Kind::Invalid.error("there is no such status. Choose one in the list of runs")
            })?;
            (Some(status), Some(false))
        }
    };
    let query = RunQuery {
        status,
        queued,
        repo,
        submitter,
        goal,
        since,
        until,
        utc_offset: viewer.asked("utc_offset").and_then(|it| it.parse().ok()),
        evals: Some(evals.is_some()),
        cursor,
        limit,
    };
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
        true => Ok(Vec::new()),
        false => viewer.service.diff(&viewer.caller, &run.run_id, run.tree.clone()).await,
    };
    let patch = match patch {
        Err(error) if error.kind == Kind::Conflict => return Ok(viewer.again()),
        patch => patch?,
    };
    run_page(&viewer, "diff.html", &run, laid_out(&viewer, &run, &patch)).await
}

/// The address may ask for one `file`, or for the lines of one `finding`.
fn laid_out(viewer: &Viewer, run: &RunResult, patch: &[u8]) -> Value {
    let (text, verdict) = (String::from_utf8_lossy(patch), run.final_verification.as_ref());
    let tests = verdict.into_iter().flat_map(|it| &it.test_changes.first);
    let tests = Vec::from_iter(tests.map(|it| it.name.as_str()));
    let number = viewer.asked("finding").and_then(|it| it.parse::<usize>().ok());
    let (file, finding) = (viewer.asked("file"), number.and_then(|it| verdict?.findings.get(it)));
    let focus = match (&file, finding) {
        (Some(name), _) => Focus::File(name),
        (_, Some(finding)) => Focus::Finding(Mention(&finding.message)),
        _ => Focus::All,
    };
    let patch = super::diff::of(&text, &tests, focus);
    context! { patch, finding }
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
    let evidence = viewer.service.evidence(&viewer.caller, &run.run_id).await?;
    let hashes = hashes_in(&evidence)?;
    if require_tree(hashes["tree"].as_str(), run.tree.as_deref()).is_err() {
        return Ok(viewer.again());
    }
    let lists = [
        ("Failed before, pass now", verdict.fixed.lines(usize::MAX)),
        ("Fail on the old source, pass on the new", verdict.proving.lines(usize::MAX)),
        ("Changes to tests", verdict.test_changes.lines(usize::MAX)),
        ("New tests", verdict.added.lines(usize::MAX)),
        (
            "Changed lines that no test ran",
            verdict.untested.iter().map(ToString::to_string).collect(),
        ),
        (
            "Mutants that no test noticed",
            verdict.survivors.iter().map(ToString::to_string).collect(),
        ),
        ("Checks", verdict.checks.iter().map(ToString::to_string).collect()),
    ];
    let values = context! {
        verdict,
        lists,
        proof => verdict.proof.map(|proof| proof.to_string()),
        tests => verdict.tests.to_string(),
        hashes,
        files => Vec::from_iter(evidence.files.keys()),
    };
    run_page(&viewer, "evidence.html", &run, values).await
}

fn hashes_in(evidence: &Evidence) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(evidence.files.get("hashes.json").map_or("{}", String::as_str))?)
}

/// Serves a file of the export as a download, so that a browser never renders it as our page. Its
/// link names the tree that the page showed, and no other tree's file is served.
pub(super) async fn file(
    viewer: Viewer,
    Path((run, name)): Path<(String, String)>,
) -> Result<Response> {
    let Viewer { service, caller, .. } = &viewer;
    let tree = viewer.asked("tree");
    let content = match name.as_str() {
        "change.patch" => Some(service.diff(caller, &run, tree).await?),
        _ => {
            let mut evidence = service.evidence(caller, &run).await?;
            require_tree(hashes_in(&evidence)?["tree"].as_str(), tree.as_deref())?;
            evidence.files.remove(&name).map(String::into_bytes)
        }
    };
    let missing = || Kind::NotFound.error("the run has no such file. Its evidence lists them");
    Ok(([(header::CONTENT_DISPOSITION, "attachment")], content.ok_or_else(missing)?)
        .into_response())
}

async fn run_page(viewer: &Viewer, tab: &str, run: &RunResult, values: Value) -> Result<Response> {
    let mut requests = Vec::new();
    for request in &run.waiting_on {
        requests.push(approvals::card(viewer, run, request).await?);
    }
    let may = steering::offers(viewer, run).await?;
    let values = context! {
        run,
        tab,
        may,
        findings => findings::of(run),
        rechecked => run.recheck.as_ref().map(Recheck::account),
        requests,
        version => version(run),
        is_open => !has_ended(run),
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
