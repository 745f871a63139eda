use crate::arguments::{ChangeArgs, RunArg};
use crate::backend::{Purpose, find_local};
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{progress, render};

/// Move a run onto the repository as it is now
///
/// The change is merged and judged again. A conflict or a failure goes to the run's agent, which
/// has its conversation and a fresh budget. The run keeps its id, and the repository is not changed.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Go back to the tree that the run had before it was rebased
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let (flags, runs) = (args.changes.flags()?, invocation.runs().await?);
    if args.undo && !flags.is_empty() {
        return Err(Failure::wrong_call("--undo changes no settings. Leave out --set"));
    }
    let id = find_local(&runs, &args.run, Purpose::Act, invocation).await?;
    let result = match args.undo {
        true => progress::track(invocation, |options| runs.undo_rebase(&id, options)).await?,
        false => progress::track(invocation, |options| runs.rebase(&id, &flags, options)).await?,
    };
    let exit = render::conclude(&result, invocation)?;
    Ok(if result.status.may_land() { Exit::Done } else { exit })
}
