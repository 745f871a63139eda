use donegate_core::run::Resolution;

use super::resolve::resolve;
use crate::backend::Backend;
use crate::exit::{Exit, Result};

/// Answer an agent's question
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request, as `donegate approvals` lists it
    id: String,
    /// Your answer
    text: String,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let by = backend.invocation.user();
    resolve(&args.id, Resolution::Answered { by, text: args.text }, backend).await
}
