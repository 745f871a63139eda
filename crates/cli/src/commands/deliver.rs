use std::sync::Arc;

use donegate_core::run::{RequestKind, Resolution, Waiting};
use donegate_runtime::driver::Asker;
use donegate_runtime::settings::Flag;

use crate::arguments::{ChangeArgs, RunArg};
use crate::backend::{Purpose, find_local};
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::{print, progress, render};

/// Deliver a run as a branch, a push or a merge request, or try a delivery again
///
/// The run must be verified or accepted. One that needs review can become a draft merge request.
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

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let to = (!args.to.is_empty()).then(|| Flag::new("--to", "deliver.to", args.to));
    let flags: Vec<Flag> = to.into_iter().chain(args.changes.flags()?).collect();
    let runs = invocation.runs().await?;
    let id = find_local(&runs, &args.run, Purpose::Act, invocation).await?;
    let result = progress::track(invocation, |mut options| {
        if args.yes {
            options.asker = Some(approver(invocation.user()));
        }
        runs.deliver(&id, &flags, options)
    });
    let result = result.await?;
    Ok(match render::conclude(&result, invocation)? {
        _ if render::is_undelivered(&result) => Exit::NoPass,
        _ if result.status.went_to_review() => Exit::Done,
        exit => exit,
    })
}

/// Approves previews only. Approving the retry of a failed step too would loop for ever.
fn approver(user: String) -> Asker {
    Arc::new(move |request: Waiting| {
        let approval = (request.kind == RequestKind::Action).then(|| {
            render::request_lines(&request).into_iter().for_each(print::note);
            Resolution::Approved { by: format!("{user} with --yes") }
        });
        Box::pin(async { approval })
    })
}
