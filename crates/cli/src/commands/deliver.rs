use std::sync::Arc;

use donegate_core::run::{RequestKind, Resolution, Waiting};
use donegate_runtime::driver::Asker;
use donegate_runtime::settings::Flag;

use crate::arguments::{ChangeArgs, RunArg};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print, watch};

/// Deliver a verified run as a branch, a push or a merge request, or try a delivery again
///
/// Your index, working tree and HEAD stay as they are. Each step shows a preview and waits for
/// your approval.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// branch, push, merge_request or default_branch [default: the run's `deliver.to`]
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    to: Vec<String>,
    /// Approve each preview without being asked
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let to = (!args.to.is_empty()).then(|| Flag::new("--to", "deliver.to", args.to));
    let flags: Vec<Flag> = to.into_iter().chain(args.changes.flags()?).collect();
    let (runs, id) = args.run.find(invocation).await?;
    let result = watch::over(invocation, |mut options| {
        if args.yes {
            options.asker = Some(approver(invocation.user()));
        }
        runs.deliver(&id, &flags, options)
    });
    let result = result.await?;
    Ok(match ending::conclude(&result, invocation)? {
        Exit::Done if ending::is_undelivered(&result) => Exit::NoPass,
        exit => exit,
    })
}

/// Leaves a failure to a person, or it would try again for ever.
fn approver(user: String) -> Asker {
    Arc::new(move |request: Waiting| {
        let approval = (request.kind == RequestKind::Action).then(|| {
            ending::request_lines(&request).into_iter().for_each(print::note);
            Resolution::Approved { by: format!("{user} with --yes") }
        });
        Box::pin(async { approval })
    })
}
