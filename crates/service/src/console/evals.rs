//! Evals, with their plots and their runs.

use axum::extract::{Path, Query};
use axum::response::{Redirect, Response};
use minijinja::{Value, context};
use serde::Deserialize;

use super::viewer::{PageQuery, Viewer};
use crate::Result;
use crate::cases::{EvalView, Paging};

/// The runs of each arm that one page has a mark for, unless a single task has more.
const MAX_PLOTTED_RUNS: usize = 1000;
/// Few, since the figures of each are computed from all its runs.
const EVALS_PER_PAGE: u32 = 20;

pub(super) async fn list(viewer: Viewer, Query(query): Query<PageQuery>) -> Result<Response> {
    let paging = Paging { cursor: query.cursor, limit: query.limit.or(Some(EVALS_PER_PAGE)) };
    let (page, mut evals) = (viewer.service.evals(&viewer.caller, paging).await?, Vec::new());
    for row in &page.items {
        let EvalView { gate, report, .. } = viewer.service.eval(&viewer.caller, &row.id).await?;
        evals.push(context! {
            gate,
            runs_left => report.runs_left,
            figures => report.all,
            ..Value::from_serialize(row)
        });
    }
    let pager = viewer.pager(page.next.as_deref());
    viewer.page("evals.html", context! { evals, pager }).await
}

pub(super) async fn cancel(viewer: Viewer, Path(eval): Path<String>) -> Result<Redirect> {
    let EvalView { running, report, .. } =
        viewer.service.cancel_eval(&viewer.caller, &eval).await?;
    let notice = if running { "?done=stop" } else { "" };
    Ok(Redirect::to(&format!("/console/evals/{}{notice}", report.eval_id)))
}

#[derive(Deserialize)]
pub(super) struct FirstTask {
    #[serde(default)]
    cursor: usize,
}

pub(super) async fn show(
    viewer: Viewer,
    Path(eval): Path<String>,
    Query(FirstTask { cursor }): Query<FirstTask>,
) -> Result<Response> {
    let EvalView { running, error, gate, mut report } =
        viewer.service.eval(&viewer.caller, &eval).await?;
    // The page tells of these itself: the report would call an eval that is under way stopped.
    let runs_left = std::mem::take(&mut report.runs_left);
    let (table, caveats, task_count) = (report.table(), report.caveats(), report.tasks.len());
    let size = (MAX_PLOTTED_RUNS / report.repeat.max(1) as usize).max(1);
    report.tasks = report.tasks.into_iter().skip(cursor).take(size).collect();
    let next = Some(cursor.saturating_add(size)).filter(|next| *next < task_count);
    let tagged = report.tags.iter().map(|(tag, side)| (tag.to_string(), side));
    let sides = [("all tasks".to_owned(), &report.all)].into_iter().chain(tagged);
    let sides = sides.map(|(label, side)| {
        let comparison = side.comparison.as_ref().map(ToString::to_string);
        context! { label, comparison, arms => Vec::from_iter(side.arms()) }
    });
    let values = context! {
        report, running, error, gate, runs_left, table, caveats, task_count,
        sides => Vec::from_iter(sides),
        pager => viewer.pager(next.map(|next| next.to_string()).as_deref()),
    };
    viewer.page("eval.html", values).await
}
