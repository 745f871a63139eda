use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use console::style;
use donegate_core::run::Status;
use donegate_core::text::one_line;
use donegate_runtime::runs::batch::{Backlog, BatchOptions, BatchProgress, Outcome};
use donegate_runtime::settings::Sources;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::arguments::{ChangeArgs, RepoArgs, flag};
use crate::backend::Backend;
use crate::evaluation::dollars;
use crate::exit::{Exit, Failure, Result};
use crate::progress::{self, Table};
use crate::{print, render, summary};

/// Run many tasks: a folder of task files, a list of goals, or the issues with a label
///
/// Each task gets one run, and all start from the same copy of the repository. The same command
/// again does only what is left, so it resumes a batch after a crash or Ctrl-C.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of task files, or a file with one goal a line. `-` reads goals from standard input
    #[arg(required_unless_present = "label")]
    path: Option<PathBuf>,
    /// Take the open issues with this label, from the repository's project on GitHub or GitLab
    #[arg(long, conflicts_with = "path")]
    label: Option<String>,
    /// How many runs go on at once [default: one for each core; with --server, all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The most that all the runs together may cost, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Give a new run to each task whose run failed, was cancelled or could not run
    #[arg(long)]
    retry: bool,
    /// Give every task a new run
    #[arg(long, conflicts_with = "retry")]
    fresh: bool,
    /// With --server: submit the tasks, and exit without waiting for their runs
    #[arg(long, conflicts_with_all = ["jobs", "max_cost"])]
    detach: bool,
    /// The test command
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// The agent's model: one of your [models], or a vendor's name for one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// An installed agent in place of the built-in one, as for `run`
    #[arg(long, value_name = "PRESET")]
    agent: Option<String>,
    #[command(flatten)]
    repo: RepoArgs,
    #[command(flatten)]
    changes: ChangeArgs,
}

/// How a task ends the batch: the key in JSON, and the heading.
type Group = (&'static str, &'static str);

const VERIFIED: Group = ("verified", "Verified");
const ACCEPTED: Group = ("accepted", "Accepted");
const NEEDS_REVIEW: Group = ("needs_review", "Needs review");
const WAITING: Group = ("waiting", "Waiting for you");
const FAILED: Group = ("failed", "Failed");
const ERROR: Group = ("error", "Could not run");
const UNFINISHED: Group = ("unfinished", "Not finished");
const GROUPS: [Group; 7] = [VERIFIED, ACCEPTED, NEEDS_REVIEW, WAITING, FAILED, ERROR, UNFINISHED];

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    if args.detach && !backend.has_server() {
        return Err(Failure::wrong_call("--detach needs a server. Name one with --server"));
    }
    let own = [
        flag("--verify", "verify.command", args.verify),
        flag("--model", "agent.model", args.model),
        flag("--agent", "agent.preset", args.agent),
    ];
    let flags = own.into_iter().flatten().chain(args.changes.flags()?).collect();
    let sources = Sources { flags, ..args.repo.sources(&backend.invocation) };
    let path = args.path.filter(|path| path != Path::new("-")).unwrap_or("/dev/stdin".into());
    let backlog = match &args.label {
        Some(label) => backend.labelled(label, &sources).await?,
        None => Backlog::read(&path, &sources)?,
    };
    if backlog.tasks.is_empty() {
        return backend.invocation.done(&document(&[]), "No open issue has that label.");
    }

    let (table, cancel) = (Table::new(args.max_cost)?, CancellationToken::new());
    progress::stop_at_ctrl_c(cancel.clone(), table.bar.clone())?;
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let usual = if backend.has_server() { usize::MAX } else { cores };
    let show = |progress: BatchProgress| table.show(progress);
    let options = BatchOptions {
        jobs: args.jobs.map_or(usual, NonZeroUsize::get),
        max_cost_usd: args.max_cost,
        fresh: args.fresh,
        retry: args.retry,
        detach: args.detach,
        cancel,
        progress: &show,
    };
    let tasks = backend.batch(&backlog, &options, |task| table.watcher(task)).await;
    table.bar.finish_and_clear();
    let tasks = tasks?;

    let next = next_steps(&tasks, args.fresh);
    if backend.invocation.json {
        print::json(&document(&tasks))?;
        next.into_iter().for_each(print::note);
    } else {
        present(&tasks)?;
        render::section("Next", next)?;
    }
    backend.remind_of_server_flag();
    let was_left = options.cancel.is_cancelled();
    Ok(exit_of(&tasks, args.detach && !was_left))
}

fn group_of(task: &Outcome) -> Group {
    match task.run.as_ref().map(|run| run.status) {
        _ if task.error.is_some() => ERROR,
        Some(Status::Verified) => VERIFIED,
        Some(Status::Accepted) => ACCEPTED,
        Some(Status::NeedsReview) => NEEDS_REVIEW,
        Some(Status::Waiting) => WAITING,
        _ if task.is_at_cap => UNFINISHED,
        Some(Status::Failed | Status::Cancelled) => FAILED,
        Some(Status::Error) => ERROR,
        _ => UNFINISHED,
    }
}

fn count(tasks: &[Outcome], group: Group) -> usize {
    tasks.iter().filter(|task| group_of(task) == group).count()
}

fn cost_usd(tasks: &[Outcome]) -> f64 {
    // An empty sum of floats is minus zero.
    tasks.iter().map(Outcome::cost_usd).sum::<f64>().abs()
}

fn document(tasks: &[Outcome]) -> Value {
    let entry = |task: &Outcome| {
        let mut entry = match &task.run {
            Some(run) => json!(run),
            None => json!({"run_id": null, "status": summary::status_of(task), "success": false}),
        };
        (entry["task"], entry["error"]) = (json!(task.name), json!(task.error));
        entry
    };
    let counts = GROUPS.map(|group| (group.0.to_owned(), json!(count(tasks, group))));
    json!({
        "success": count(tasks, VERIFIED) == tasks.len(),
        "runs": Vec::from_iter(tasks.iter().map(entry)),
        "counts": Map::from_iter(counts),
        "cost_usd": cost_usd(tasks),
        "is_at_cost_cap": tasks.iter().any(|task| task.is_at_cap),
    })
}

fn present(tasks: &[Outcome]) -> Result<()> {
    let counts = GROUPS.into_iter().filter(|group| count(tasks, *group) > 0);
    let counts = counts.map(|group| format!("{} {}", count(tasks, group), group.1.to_lowercase()));
    let cost = Some(cost_usd(tasks)).filter(|cost| *cost > 0.0).map(|cost| format!("${cost:.2}"));
    let all = style(render::counted(tasks.len() as u32, "task")).bold();
    print::styled_line(format_args!(
        "\n{all} · {}",
        Vec::from_iter(counts.chain(cost)).join(" · ")
    ))?;
    let entry = |task: &Outcome| {
        let head = match &task.run {
            Some(run) if run.applied => summary::entry(run, &format!("{} (applied)", task.name)),
            Some(run) if group_of(task) == UNFINISHED && !task.is_at_cap => {
                summary::entry(run, &format!("{} ({})", task.name, run.status))
            }
            Some(run) => summary::entry(run, &task.name),
            None => format!("{:<12}  {}", "not started", task.name),
        };
        let error = task.error.as_ref().map(|error| format!("\n  {}", one_line(error, 1000)));
        head + error.as_deref().unwrap_or_default()
    };
    GROUPS.into_iter().try_for_each(|group| {
        render::section(group.1, tasks.iter().filter(|task| group_of(task) == group).map(entry))
    })
}

fn next_steps(tasks: &[Outcome], was_fresh: bool) -> Vec<String> {
    let runs = tasks.iter().filter(|task| !task.is_at_cap).flat_map(|task| &task.run);
    let mut steps = summary::next_steps(&Vec::from_iter(runs));
    let again = if was_fresh { "the same command without --fresh" } else { "the same command" };
    if tasks.iter().any(|task| task.is_at_cap) {
        steps.push(format!(
            "The batch is at its cost cap. To go on, give {again} a higher --max-cost."
        ));
    } else if count(tasks, UNFINISHED) + count(tasks, ERROR) > 0 {
        steps.push(format!("To go on with what is left, repeat {again}."));
    }
    if count(tasks, FAILED) > 0 {
        steps.push(format!("To give the failed tasks new runs, add --retry to {again}."));
    }
    steps
}

fn exit_of(tasks: &[Outcome], is_detached: bool) -> Exit {
    let passed = count(tasks, VERIFIED) + count(tasks, ACCEPTED);
    match (count(tasks, ERROR), tasks.len()) {
        (0, all) if is_detached || passed == all => Exit::Done,
        (errors, all) if errors == all => Exit::CouldNotRun,
        (_, all) if passed + count(tasks, WAITING) == all => Exit::Waiting,
        _ => Exit::NoPass,
    }
}
