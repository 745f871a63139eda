//! What the commands that run an eval share: its flags, its progress and its report.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use console::style;
use donegate_control::Control;
use donegate_control::eval::{Arm, EvalOptions, Plan, Progress, Report};
use donegate_core::run::Status;
use donegate_core::settings::Tag;
use donegate_core::text::one_line;
use donegate_runtime::settings::Pinned;
use donegate_service::cases::EvalConduct;
use indicatif::{ProgressBar, ProgressStyle};

use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{print, progress, render};

const MAX_ERRORS_LISTED: usize = 10;

#[derive(clap::Args)]
pub(crate) struct PlanArgs {
    /// A folder of task files
    pub(crate) suite: PathBuf,
    /// How many times to run each task
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(crate) repeat: u32,
    /// Seed for the order of the tasks and for each run
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// Run only the tasks with this tag
    #[arg(long, value_parser = tag)]
    pub(crate) tag: Vec<Tag>,
}

pub(crate) fn tag(text: &str) -> serde_json::Result<Tag> {
    serde_json::from_value(text.to_lowercase().replace(['-', ' '], "_").into())
}

impl PlanArgs {
    pub(crate) fn of(
        &self,
        candidate: Arm,
        baseline: Option<Arm>,
        control: &Control,
        invocation: &Invocation,
    ) -> Result<Plan> {
        let mut suite = control.suite(&invocation.cwd.join(&self.suite))?;
        suite.keep_tagged(&self.tag);
        Ok(Plan { suite, candidate, baseline, repeat: self.repeat, seed: self.seed })
    }
}

pub(crate) async fn pinned(control: &Control, wanted: Option<&str>) -> Result<Option<Pinned>> {
    let Some(wanted) = wanted else { return Ok(None) };
    Ok(Some(control.pin(&control.release(wanted).await?)?))
}

#[derive(clap::Args)]
pub(crate) struct EvalArgs {
    /// How many runs go on at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop once all the runs together have cost this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Start over, even if an earlier eval like this one could be resumed
    #[arg(long)]
    fresh: bool,
    /// Also write the HTML report to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|it: &f64| it.is_finite() && *it > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

impl EvalArgs {
    /// The same options, in the form that a server takes.
    pub(crate) fn to_send(&self, alone: bool) -> EvalConduct {
        EvalConduct { jobs: self.jobs, max_cost_usd: self.max_cost, fresh: self.fresh, alone }
    }

    /// Calls `evaluate` with options that show its progress and stop it at Ctrl-C.
    pub(crate) async fn track<T, E: Into<Failure>>(
        &self,
        evaluate: impl AsyncFnOnce(EvalOptions) -> Result<T, E>,
    ) -> Result<T> {
        let look =
            ProgressStyle::with_template("{elapsed} {bar:30.cyan/dim} {pos}/{len} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(look.map_err(Failure::could_not_run)?);
        let (usual, shown) = (EvalOptions::default(), bar.clone());
        progress::stop_at_ctrl_c(usual.cancel.clone(), bar.clone())?;
        let conduct = EvalOptions {
            jobs: self.jobs.unwrap_or(usual.jobs),
            max_cost_usd: self.max_cost,
            fresh: self.fresh,
            progress: Arc::new(move |progress| show(&shown, progress)),
            ..usual
        };
        let outcome = evaluate(conduct).await;
        bar.finish_and_clear();
        outcome.map_err(Into::into)
    }

    /// A failure to write `--html` is only printed: the runs are paid for, so the report must
    /// follow.
    pub(crate) fn copy_page(&self, report: &Report, invocation: &Invocation) {
        let copied = self.html.as_ref().map(|it| report.write_page(&invocation.cwd.join(it)));
        if let Some(Err(error)) = copied {
            print::error(&format!("{error}. The page is at {}", report.page.display()));
        }
    }

    /// Prints the report as text. With `--json` it prints only caveats; the caller prints the JSON.
    pub(crate) fn present(&self, report: &Report, invocation: &Invocation) -> Result<()> {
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
        render::section("The candidate against the baseline", overall.chain(by_tag))?;
        render::section("Errors", errors_in(report))?;
        render::section("Take care", report.caveats())?;
        render::section("Page", [self.html.as_ref().unwrap_or(&report.page).display().to_string()])
    }
}

pub(crate) fn errors_in(report: &Report) -> impl Iterator<Item = String> {
    let errors = report.tasks.iter().flat_map(|task| {
        let runs = task.candidate.iter().chain(&task.baseline).filter(|run| !run.is_judged());
        runs.map(|run| format!("{} {}: {}", run.run_id, one_line(&task.name, 60), run.message))
    });
    let more = report.errors().saturating_sub(MAX_ERRORS_LISTED);
    let more = (more > 0).then(|| format!("and {more} more"));
    errors.take(MAX_ERRORS_LISTED).chain(more)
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
                // Clear the bar now, because the command may print more and start another eval.
                bar.finish_and_clear();
            } else {
                bar.set_message(format!("${spent_usd:.2} · {}", style(news).for_stderr().dim()));
            }
        }
    }
}
