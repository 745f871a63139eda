use donegate_core::run::Resolution;

use crate::deciding::resolve;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// Answer an agent's question
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request, as `donegate approvals` lists it
    id: String,
    /// Your answer
    text: String,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    resolve(&args.id, Resolution::Answered { by: invocation.user(), text: args.text }, invocation)
        .await
}
