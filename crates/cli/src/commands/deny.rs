use donegate_core::run::Resolution;

use super::resolve::resolve;
use crate::backend::Backend;
use crate::exit::{Exit, Result};

/// Deny a request. The run goes on without it
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request, as `donegate approvals` lists it
    id: String,
    /// What to tell the agent
    reason: Option<String>,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let by = backend.invocation.user();
    resolve(&args.id, Resolution::Denied { by, reason: args.reason }, backend).await
}
