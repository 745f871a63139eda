use donegate_core::run::Resolution;

use crate::deciding::resolve;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// Approve a request, exactly as its preview shows it
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request, as `donegate approvals` lists it
    id: String,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    resolve(&args.id, Resolution::Approved { by: invocation.user() }, invocation).await
}
