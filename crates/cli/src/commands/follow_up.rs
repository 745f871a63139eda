use crate::arguments::{ChangeArgs, RunArg};
use crate::backend::{Backend, FollowUp};
use crate::exit::{Exit, Result};
use crate::print;

/// Follow up on a finished run, or send a message to a live one
///
/// A finished run continues with its files and its conversation, and gets a fresh budget.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// What to tell the agent
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    text: String,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let flags = args.changes.flags()?;
    let live = match backend.follow_up(&args.run, args.text, &flags).await? {
        FollowUp::Driven(result) => return super::conclude(&result, backend),
        FollowUp::Sent(live) => live,
    };
    if !flags.is_empty() {
        print::note("The settings of a live run cannot change, so only the message was sent.");
    }
    backend.invocation.done(&live, "Sent. The agent gets it at its next step or attempt.")
}
