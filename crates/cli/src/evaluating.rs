//! What the commands that run an eval share: its flags, its progress and its report.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use console::style;
use donegate_control::ControlError;
use donegate_control::eval::{Conduct, Progress, Report};
use donegate_core::run::Status;
use donegate_core::text::one_line;
use donegate_service::cases::{EvalConduct, EvalView};
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::remote::{Begin, Server};
use crate::{ending, print, watch};

const MOST_ERRORS_LISTED: usize = 10;

#[derive(clap::Args)]
pub(crate) struct ConductArgs {
    /// Runs at one time [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop once all the runs together have cost this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Begin again, even if an earlier eval like this one could be resumed
    #[arg(long)]
    fresh: bool,
    /// Also write the report's page to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|it: &f64| it.is_finite() && *it > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

impl ConductArgs {
    pub(crate) async fn on_server(
        &self,
        server: &Server,
        begin: Begin,
    ) -> Result<EvalView, Failure> {
        let how = EvalConduct {
            jobs: self.jobs,
            max_cost_usd: self.max_cost,
            fresh: self.fresh,
            alone: matches!(begin, Begin::Gate { alone: true, .. }),
        };
        self.over(async |conduct| Ok(server.evaluate(&begin, how, conduct).await)).await?
    }

    /// Gives `evaluate` a conduct that shows its progress and stops it at Ctrl-C.
    pub(crate) async fn over<T>(
        &self,
        evaluate: impl AsyncFnOnce(Conduct) -> Result<T, ControlError>,
    ) -> Result<T, Failure> {
        let look =
            ProgressStyle::with_template("{elapsed} {bar:30.cyan/dim} {pos}/{len} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(look.map_err(Failure::could_not_run)?);
        let (usual, shown) = (Conduct::default(), bar.clone());
        watch::stop_at_ctrl_c(usual.cancel.clone(), bar.clone())?;
        let conduct = Conduct {
            jobs: self.jobs.unwrap_or(usual.jobs),
            max_cost_usd: self.max_cost,
            fresh: self.fresh,
            progress: Arc::new(move |progress| show(&shown, progress)),
            ..usual
        };
        let outcome = evaluate(conduct).await;
        bar.finish_and_clear();
        Ok(outcome?)
    }

    /// The runs are paid for, so their report is shown whatever happens to the copy.
    pub(crate) fn copy_page(&self, report: &Report, invocation: &Invocation) {
        let copied = self.html.as_ref().map(|it| report.write_page(&invocation.cwd.join(it)));
        if let Some(Err(error)) = copied {
            print::error(&format!("{error}. The page is at {}", report.page.display()));
        }
    }

    /// All of the report but its JSON.
    pub(crate) fn present(&self, report: &Report, invocation: &Invocation) -> Result<(), Failure> {
        self.copy_page(report, invocation);
        if invocation.json {
            report.caveats().iter().for_each(print::note);
            return Ok(());
        }
        print::line("")?;
        print::table(&report.table())?;
        let by_tag = report
            .tags
            .iter()
            .filter_map(|(tag, it)| Some(format!("On {tag}, {}", it.comparison.as_ref()?)));
        let overall = report.all.comparison.iter().map(|it| format!("Overall, {it}"));
        ending::section("The candidate against the baseline", overall.chain(by_tag))?;
        ending::section("Errors", errors_in(report))?;
        ending::section("Take care", report.caveats())?;
        ending::section("Page", [self.html.as_ref().unwrap_or(&report.page).display().to_string()])
    }
}

pub(crate) fn errors_in(report: &Report) -> impl Iterator<Item = String> {
    let errors = report.tasks.iter().flat_map(|task| {
        let runs = task.candidate.iter().chain(&task.baseline).filter(|run| !run.is_judged());
        runs.map(|run| format!("{} {}: {}", run.run_id, one_line(&task.name, 60), run.message))
    });
    let more = report.errors().saturating_sub(MOST_ERRORS_LISTED);
    let more = (more > 0).then(|| format!("and {more} more"));
    errors.take(MOST_ERRORS_LISTED).chain(more)
}

pub(crate) fn exit_of(report: &Report) -> Exit {
    if report.runs_left > 0 {
        Exit::NoPass
    } else if report.all.arms().any(|arm| arm.rate_without_errors.is_none()) {
        Exit::CouldNotRun
    } else {
        Exit::Done
    }
}

fn show(bar: &ProgressBar, progress: Progress) {
    match progress {
        Progress::Began { eval, runs, done } => {
            print::note(match done {
                0 => format!("Eval {eval}: {runs} runs"),
                _ => format!("Resuming eval {eval}: {done} of {runs} runs are done"),
            });
            bar.set_length(runs as u64);
            bar.set_message("");
            bar.reset();
            bar.set_position(done as u64);
            if !bar.is_hidden() {
                bar.enable_steady_tick(Duration::from_millis(250));
            }
        }
        Progress::Ended { outcome, .. } if outcome.status == Status::Cancelled => {}
        Progress::Ended { task, is_baseline, outcome, spent_usd } => {
            bar.inc(1);
            let (task, role) = (one_line(task, 60), if is_baseline { " (baseline)" } else { "" });
            let news = match outcome.is_solved() && !outcome.is_verified() {
                true => format!("{task}{role}: solved"),
                false => format!("{task}{role}: {}", outcome.status),
            };
            if bar.is_hidden() {
                let place = format!("{}/{}", bar.position(), bar.length().unwrap_or_default());
                print::note(format_args!("  {place} {} {news}", outcome.run_id));
            } else if Some(bar.position()) == bar.length() {
                // The command may have more to say, and another eval to run.
                bar.finish_and_clear();
            } else {
                bar.set_message(format!("${spent_usd:.2} · {}", style(news).for_stderr().dim()));
            }
        }
    }
}
