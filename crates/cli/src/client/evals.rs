//! Runs an eval or a gate on a server, and reports its progress as a local one does.

use std::collections::HashSet;
use std::time::Duration;

use donegate_control::eval::{EvalOptions, Progress, Report};
use donegate_service::cases::{EvalConduct, EvalView, NewEval};
use reqwest::Method;
use serde_json::json;

use super::Server;
use crate::exit::{Failure, Result};

const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(2);
const MAX_RESUMES: usize = 5;

pub(crate) enum EvalRequest {
    Eval(NewEval),
    Gate { release: String },
}

impl Server {
    /// A server forgets its eval when it restarts, so the request is sent again to resume it.
    pub(crate) async fn evaluate(
        &self,
        request: &EvalRequest,
        mut how: EvalConduct,
        conduct: EvalOptions,
    ) -> Result<EvalView> {
        for _ in 0..=MAX_RESUMES {
            let call = match request {
                EvalRequest::Gate { release } => {
                    self.call(Method::POST, &["releases", release, "gate"])?.body(&how)
                }
                EvalRequest::Eval(new) => {
                    let mut new = json!(new);
                    new["conduct"] = json!(how);
                    self.call(Method::POST, &["evals"])?.body(&new)
                }
            };
            let started = call?.until(&conduct.cancel).json().await?;
            let view = self.poll(started, &conduct).await?;
            let is_over = match request {
                EvalRequest::Gate { .. } => view.gate.is_some(),
                EvalRequest::Eval(_) => view.report.runs_left == 0 || view.report.stopped.is_some(),
            };
            if let Some(error) = &view.error {
                return Err(Failure::could_not_run(self.quote(error)));
            } else if is_over || conduct.cancel.is_cancelled() {
                return Ok(view);
            }
            how.fresh = false;
        }
        Err(Failure::could_not_run(
            "the server keeps breaking off the eval. Read its log. The same command resumes it",
        ))
    }

    async fn poll(&self, mut view: EvalView, conduct: &EvalOptions) -> Result<EvalView> {
        let id = view.report.eval_id.clone();
        let runs = view.report.tasks.iter().flat_map(|it| it.candidate.iter().chain(&it.baseline));
        let mut seen = HashSet::from_iter(runs.map(|run| run.run_id.clone()));
        let (done, left) = (seen.len(), view.report.runs_left);
        (conduct.progress)(Progress::Began { eval: &id, runs: done.saturating_add(left), done });
        let (mut pause, mut is_cancelling) = (MIN_DELAY, false);
        while view.running {
            let call = tokio::select! {
                () = tokio::time::sleep(pause) => self.call(Method::GET, &["evals", &id]),
                () = conduct.cancel.cancelled(), if !is_cancelling => {
                    (pause, is_cancelling) = (MIN_DELAY, true);
                    self.call(Method::POST, &["evals", &id, "cancel"])
                }
            };
            view = call?.idempotent().json().await?;
            show_new(&view.report, &mut seen, conduct);
            pause = pause.mul_f32(1.2).min(MAX_DELAY);
        }
        Ok(view)
    }
}

fn show_new(report: &Report, seen: &mut HashSet<String>, conduct: &EvalOptions) {
    for runs in &report.tasks {
        for (is_baseline, outcomes) in [(false, &runs.candidate), (true, &runs.baseline)] {
            for outcome in outcomes.iter().filter(|it| seen.insert(it.run_id.clone())) {
                let (task, spent_usd) = (&runs.name, report.spent_usd);
                (conduct.progress)(Progress::Ended { task, is_baseline, outcome, spent_usd });
            }
        }
    }
}
