use donegate_core::run::Resolution;

use crate::deciding::resolve;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// Deny a request. The run goes on without it
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request, as `donegate approvals` lists it
    id: String,
    /// What to tell the agent
    reason: Option<String>,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    resolve(&args.id, Resolution::Denied { by: invocation.user(), reason: args.reason }, invocation)
        .await
}
