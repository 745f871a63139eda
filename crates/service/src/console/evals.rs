//! Evals, with their plots and their runs.

use axum::extract::{Path, Query};
use axum::response::Response;
use minijinja::context;
use serde::Deserialize;

use super::viewer::{PageQuery, Viewer};
use crate::Result;
use crate::cases::EvalView;

/// The runs of each arm that one page has a mark for, unless a single task has more.
const MAX_PLOTTED_RUNS: usize = 1000;

pub(super) async fn list(viewer: Viewer, Query(query): Query<PageQuery>) -> Result<Response> {
    let page = viewer.service.evals(&viewer.caller, query.into()).await?;
    let pager = viewer.pager(page.next.as_deref());
    viewer.page("evals.html", context! { evals => page.items, pager }).await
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
