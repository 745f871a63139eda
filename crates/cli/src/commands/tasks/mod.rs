mod add;
mod import;
mod mine;

use std::path::PathBuf;

use donegate_control::ControlError;
use donegate_control::tasks::{Destination, Reason, TaskProgress, TaskSummary};
use donegate_core::settings::Tag;
use donegate_core::text::one_line;
use donegate_runtime::runs::RunError;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::{print, progress, render};

/// Make tasks for a suite: from history, from a failed run, or from Harbor
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Mine(mine::Args),
    Add(add::Args),
    Import(import::Args),
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    match args.command {
        Command::Mine(args) => mine::execute(args, invocation).await,
        Command::Add(args) => add::execute(args, invocation).await,
        Command::Import(args) => import::execute(args, invocation).await,
    }
}

#[derive(clap::Args)]
struct SuiteArgs {
    /// The suite's folder, which is created if it is missing
    suite: PathBuf,
    /// Give each new task this tag
    #[arg(long, value_parser = crate::evaluation::tag)]
    tag: Vec<Tag>,
    /// Tag about this share of them `held_out`, chosen by a hash of the name
    #[arg(long, value_name = "SHARE", value_parser = share)]
    hold_out: Option<f64>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("give a share from 0 to 1")
}

impl SuiteArgs {
    /// Shows the progress of `make`, stops it at Ctrl-C, and reports what it has made.
    async fn fill(
        self,
        invocation: &Invocation,
        make: impl AsyncFnOnce(&Destination) -> Result<TaskSummary, ControlError>,
    ) -> Result<Exit> {
        let bar = progress::spinner("{spinner:.cyan} {elapsed} {prefix} {wide_msg:.dim}")?;
        let cancel = CancellationToken::new();
        progress::stop_at_ctrl_c(cancel.clone(), bar.clone())?;
        let to = Destination {
            suite: invocation.cwd.join(&self.suite),
            tags: self.tag,
            hold_out: self.hold_out.unwrap_or_default(),
            listener: &|news| show(&bar, news),
        };
        let outcome = cancel.run_until_cancelled(make(&to)).await;
        bar.finish_and_clear();
        let summary = outcome.ok_or(RunError::Interrupted)??;
        if invocation.json {
            print::json(&summary)?;
        } else {
            describe(&summary, &self.suite.to_string_lossy())?;
        }
        let has_some = summary.skipped.iter().any(|it| it.reason == Reason::AlreadyThere);
        Ok(if has_some || !summary.tasks.is_empty() { Exit::Done } else { Exit::NoPass })
    }
}

fn show(bar: &ProgressBar, news: TaskProgress) {
    let note = |text: String| bar.suspend(|| print::note(text));
    match news {
        TaskProgress::Trying(origin) => {
            bar.set_prefix(one_line(origin, 40));
            bar.set_message("");
        }
        TaskProgress::Verifying(progress) => bar.set_message(one_line(&progress.to_string(), 120)),
        TaskProgress::Made(made) => note(format!("Made a task of {}", made.origin)),
        TaskProgress::Skipped(it) if it.detail.is_empty() => {
            note(format!("Skipped {}: {}", it.origin, it.reason));
        }
        TaskProgress::Skipped(it) => {
            note(format!("Skipped {}: {}\n    {}", it.origin, it.reason, it.detail))
        }
    }
}

fn describe(summary: &TaskSummary, suite: &str) -> Result<()> {
    let (made, skipped) = (summary.tasks.len(), summary.skipped.len());
    print::line(format_args!("New tasks in {suite}: {made}. Skipped: {skipped}."))?;
    let tasks = summary.tasks.iter().flat_map(|task| {
        let tags: String = task.tags.iter().map(|tag| format!(" [{tag}]")).collect();
        let notes = task.notes.iter().map(|note| format!("    {note}."));
        [format!("{}{tags}", task.name)].into_iter().chain(notes)
    });
    render::section("Tasks", tasks)?;
    let trust = summary.needs_trust.then(|| format!("donegate trust -C {suite}"));
    let eval = (made > 0).then(|| format!("donegate eval {suite}"));
    render::section("Next", trust.into_iter().chain(eval))
}
