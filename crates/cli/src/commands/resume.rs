use crate::arguments::{ChangeArgs, RunArg};
use crate::backend::Backend;
use crate::exit::{Exit, Result};

/// Continue a run that was interrupted, waited for a person, or could not run
///
/// A finished run only prints its result. One that ran out of a budget goes on if you raise it,
/// as in `--set budget.steps=1000`.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    #[command(flatten)]
    changes: ChangeArgs,
    /// Only wait for a server's run, and do not try it again if it could not run
    #[arg(long, conflicts_with = "ChangeArgs")]
    follow: bool,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let result = match args.follow {
        true => backend.follow(&args.run).await?,
        false => backend.resume(&args.run, args.changes.flags()?).await?,
    };
    super::conclude(&result, backend)
}
