//! `run --candidates`: several runs of one task, of which the best is shown.

use std::sync::Arc;

use donegate_core::run::{Event, RunResult, State};
use donegate_core::text::one_line;
use donegate_core::verdict::Progress;
use donegate_runtime::driver::{Options, Update};
use donegate_runtime::settings::{Flag, Sources};
use indicatif::ProgressBar;

use crate::backend::Backend;
use crate::exit::Result;
use crate::{print, progress, render};

/// `sources` has an entry for each candidate.
pub(super) async fn run(
    sources: &[Sources],
    issue: Option<&str>,
    jobs: usize,
    backend: &Backend,
) -> Result<RunResult> {
    let (runs, tasks) = backend.prepare_candidates(sources, issue).await?;
    let steps = tasks.first().map(|task| task.deliver.to.clone()).unwrap_or_default();
    let bar = progress::spinner("{spinner:.cyan} {elapsed} · {wide_msg}")?;
    let shown = bar.clone();
    let watcher = Arc::new(move |update: Update| show(update, &shown));
    let options = Options { watcher: Some(watcher), ..Options::default() };
    progress::stop_at_ctrl_c(options.cancel.clone(), bar.clone())?;
    let best = runs.candidates(tasks, jobs, &options).await;
    bar.finish_and_clear();
    let best = best?;
    if steps.is_empty() {
        return Ok(best);
    }
    let to = serde_json::json!(steps);
    if !best.success || options.cancel.is_cancelled() {
        let names =
            Vec::from_iter(to.as_array().into_iter().flatten().filter_map(|it| it.as_str()));
        let command = format!("donegate deliver {} --to {}", best.run_id, names.join(","));
        print::note(format_args!("No candidate was delivered. Once one may be: {command}"));
        return Ok(best);
    }
    let flags = [Flag::new("--candidates", "deliver.to", to)];
    progress::track(&backend.invocation, |it| runs.deliver(&best.run_id, &flags, it)).await
}

/// Several runs work at once, so each gets only a line at its turning points.
fn show(update: Update, bar: &ProgressBar) {
    match update {
        Update::Logged(records, state) => {
            let number = state.settings.candidate.unwrap_or_default();
            for line in records.iter().filter_map(|record| line_for(&record.event, state)) {
                bar.suspend(|| print::note(format_args!("[{number}] {}", one_line(&line, 240))));
            }
        }
        Update::Verifying(Progress::Began(stage)) => {
            bar.set_message(one_line(&stage.to_string(), 200))
        }
        _ => {}
    }
}

fn line_for(event: &Event, state: &State) -> Option<String> {
    Some(match event {
        Event::RunStart { .. } => {
            let share = state.settings.budget.cost_usd.map(|cost| format!(", with ${cost:.2}"));
            format!("Run {}{}", state.id, share.unwrap_or_default())
        }
        Event::Baseline { baseline, .. } => format!("Before any change: {}", baseline.summary()),
        Event::AttemptStart { attempt } => {
            format!("Attempt {attempt} of {}", state.attempt_limit())
        }
        Event::Verification { verification, .. } => verification.remaining().into_iter().next()?,
        Event::Suspend { .. } => "Waiting for you. See `donegate approvals`".into(),
        Event::RunFinish { stop_reason, .. } => {
            let spent = render::spending(&state.usage());
            [vec![format!("Ended: {stop_reason}")], spent].concat().join(" · ")
        }
        _ => return None,
    })
}
