use crate::arguments::{ChangeArgs, RunArg};
use crate::backend::Backend;
use crate::exit::{Exit, Result};

/// Start a new run from the state of another after one of its steps
///
/// The new run keeps the files, the conversation and the spending up to that step.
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

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let fork = donegate_service::cases::Fork { at: args.at, text: args.text };
    super::conclude(&backend.fork(&args.run, fork, &args.changes.flags()?).await?, backend)
}
