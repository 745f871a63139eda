use crate::arguments::{ChangeArgs, RunArg};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::{ending, watch};

/// Go on with a run that was interrupted, has waited, or could not run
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

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    if let Some(server) = &invocation.server {
        let run = args.run.on(server, Purpose::Act, invocation).await?;
        return match args.follow {
            true => server.only_follow(&run, invocation).await,
            false => server.resume(&run, args.changes.flags()?, invocation).await,
        };
    } else if args.follow {
        return Err(Failure::wrong_call(
            "--follow is for a run on a server. Name it with --server",
        ));
    }
    let (flags, (runs, id)) = (args.changes.flags()?, args.run.find(invocation).await?);
    let result = watch::over(invocation, |options| runs.resume(&id, &flags, options)).await?;
    ending::conclude(&result, invocation)
}
