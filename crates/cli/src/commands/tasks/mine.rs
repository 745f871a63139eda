use std::num::NonZeroUsize;
use std::path::PathBuf;

use donegate_control::tasks::Mining;
use donegate_runtime::settings;

use super::SuiteArgs;
use crate::arguments::{SettingsArgs, flag};
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;

/// Make a task of each commit whose tests fail before it and pass after it
///
/// The commit's message is the goal, and its tests are hidden. Each task is tried in the sandbox.
/// The same command goes on where it was stopped.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suite: SuiteArgs,
    /// The commits to try, as in `v1.0..main`, or `COMMIT^!` for one
    #[arg(long, value_name = "RANGE", default_value = "HEAD")]
    commits: Vec<String>,
    /// Only commits that touch this path in the repository
    #[arg(long)]
    path: Vec<PathBuf>,
    /// Try no more than the newest N
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_commits: u32,
    /// Stop after N new tasks
    #[arg(long, value_name = "N")]
    max_tasks: Option<NonZeroUsize>,
    /// The test command
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(super) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let flags = [flag("--verify", "verify.command", args.verify)];
    let settings = settings::load(&args.settings.sources(invocation, flags)?)?;
    let stays_inside = |path: &PathBuf| path.is_relative() && path.iter().all(|it| it != "..");
    if !args.path.iter().all(stays_inside) {
        return Err(Failure::wrong_call("give each --path relative to the repository, inside it"));
    }
    let mining = Mining {
        settings,
        ranges: args.commits,
        paths: args.path,
        max_commits: args.max_commits,
        max_tasks: args.max_tasks.map(NonZeroUsize::get),
    };
    let control = invocation.control().await?;
    args.suite.fill(invocation, async |to| control.mine(mining, to).await).await
}
