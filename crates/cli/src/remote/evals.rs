//! Having a server run an eval or a gate, and showing it as if it ran here.

use std::collections::HashSet;
use std::time::Duration;

use donegate_control::eval::{Conduct, Progress, Report};
use donegate_service::cases::{EvalConduct, EvalView, NewEval};
use reqwest::Method;
use serde_json::json;

use super::Server;
use crate::exit::Failure;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MOST_RESUMPTIONS: usize = 5;

pub(crate) enum Begin {
    Eval(NewEval),
    Gate { release: String, alone: bool },
}

impl Server {
    /// A server that restarts forgets the eval, so it is asked again to go on with it.
    pub(crate) async fn evaluate(
        &self,
        begin: &Begin,
        mut how: EvalConduct,
        conduct: Conduct,
    ) -> Result<EvalView, Failure> {
        for _ in 0..=MOST_RESUMPTIONS {
            let call = match begin {
                Begin::Gate { release, .. } => {
                    self.call(Method::POST, &["releases", release, "gate"])?.body(&how)
                }
                Begin::Eval(new) => {
                    let mut new = json!(new);
                    new["conduct"] = json!(how);
                    self.call(Method::POST, &["evals"])?.body(&new)
                }
            };
            let begun = call?.until(&conduct.cancel).json().await?;
            let view = self.poll(begun, &conduct).await?;
            let is_over = match begin {
                Begin::Gate { .. } => view.gate.is_some(),
                Begin::Eval(_) => view.report.runs_left == 0 || view.report.stopped.is_some(),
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

    async fn poll(&self, mut view: EvalView, conduct: &Conduct) -> Result<EvalView, Failure> {
        let id = view.report.eval_id.clone();
        let runs = view.report.tasks.iter().flat_map(|it| it.candidate.iter().chain(&it.baseline));
        let mut seen = HashSet::from_iter(runs.map(|run| run.run_id.clone()));
        let (done, left) = (seen.len(), view.report.runs_left);
        (conduct.progress)(Progress::Began { eval: &id, runs: done.saturating_add(left), done });
        let (mut pause, mut is_cancelling) = (SHORTEST_PAUSE, false);
        while view.running {
            let call = tokio::select! {
                () = tokio::time::sleep(pause) => self.call(Method::GET, &["evals", &id]),
                () = conduct.cancel.cancelled(), if !is_cancelling => {
                    (pause, is_cancelling) = (SHORTEST_PAUSE, true);
                    self.call(Method::POST, &["evals", &id, "cancel"])
                }
            };
            view = call?.persistent().json().await?;
            show_new(&view.report, &mut seen, conduct);
            pause = pause.mul_f32(1.2).min(LONGEST_PAUSE);
        }
        Ok(view)
    }
}

fn show_new(report: &Report, seen: &mut HashSet<String>, conduct: &Conduct) {
    for runs in &report.tasks {
        for (is_baseline, outcomes) in [(false, &runs.candidate), (true, &runs.baseline)] {
            for outcome in outcomes.iter().filter(|it| seen.insert(it.run_id.clone())) {
                let (task, spent_usd) = (&runs.name, report.spent_usd);
                (conduct.progress)(Progress::Ended { task, is_baseline, outcome, spent_usd });
            }
        }
    }
}
