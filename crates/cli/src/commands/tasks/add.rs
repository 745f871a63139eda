use super::SuiteArgs;
use crate::arguments::RunArg;
use crate::backend::{Purpose, find_local};
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;

/// Save a run's task as a regression task
///
/// It gets a copy of the files and hidden tests that the run began with. Without --tag, the task
/// of a run that is not verified is tagged `original_failure`.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suite: SuiteArgs,
    #[command(flatten)]
    run: RunArg,
    /// The task's name [default: from the run's id]
    #[arg(long)]
    name: Option<String>,
}

pub(super) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let control = invocation.control().await?;
    let run = find_local(&control.runs, &args.run, Purpose::Read, invocation).await?;
    let name = args.name.as_deref();
    args.suite.fill(invocation, async |to| control.task_from_run(&run, name, to).await).await
}
