use donegate_core::run::{RunResult, Steering};
use donegate_runtime::runs::Steered;

use crate::arguments::{ChangeArgs, RunArg};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::remote::FollowUp;
use crate::{ending, print, watch};

/// Follow up on a finished run, or send a message to a live one
///
/// A finished run goes on from its tree and its conversation, with a fresh budget.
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

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    if let Some(server) = &invocation.server {
        let (flags, run) =
            (args.changes.flags()?, args.run.on(server, Purpose::Act, invocation).await?);
        return match server.follow_up(&run, args.text, &flags, invocation).await? {
            FollowUp::Followed(exit) => Ok(exit),
            FollowUp::Sent(live) => sent(&live, invocation),
        };
    }
    let (flags, (runs, id)) = (args.changes.flags()?, args.run.find(invocation).await?);
    // A refused call must leave no message in the log.
    runs.settings_with(&runs.store.state(&id).await?, &flags)?;
    if let Steered::Claimed(log) = runs.steer(&id, Steering::Message { text: args.text }).await? {
        let result = watch::over(invocation, |options| runs.take_up(*log, &flags, options)).await?;
        return ending::conclude(&result, invocation);
    }
    if !flags.is_empty() {
        print::note("The settings of a live run cannot change, so only the message was sent.");
    }
    sent(&runs.store.result(&id).await?, invocation)
}

fn sent(live: &RunResult, invocation: &Invocation) -> Result<Exit, Failure> {
    if invocation.json {
        print::json(live)?;
    } else {
        print::line("Sent. The agent gets it at its next step or attempt.")?;
    }
    Ok(Exit::Done)
}
