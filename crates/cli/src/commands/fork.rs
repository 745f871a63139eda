use crate::arguments::{ChangeArgs, RunArg};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::{ending, watch};

/// Start a new run from the state of another after one of its steps
///
/// The new run keeps the tree, the conversation and the spending up to there.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// The last model call to keep; 0 goes back to before the first attempt
    #[arg(long, value_name = "STEP")]
    at: u32,
    /// What to tell the agent first
    text: Option<String>,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    if let Some(server) = &invocation.server {
        let run = args.run.on(server, Purpose::Act, invocation).await?;
        let fork = donegate_service::cases::Fork { at: args.at, text: args.text };
        return server.fork(&run, fork, &args.changes.flags()?, invocation).await;
    }
    let (flags, (runs, id)) = (args.changes.flags()?, args.run.find(invocation).await?);
    let result =
        watch::over(invocation, |options| runs.fork(&id, args.at, args.text, &flags, options))
            .await?;
    ending::conclude(&result, invocation)
}
