use donegate_core::run::Resolution;

use super::resolve::resolve;
use crate::backend::Backend;
use crate::exit::{Exit, Result};

/// Approve a request, exactly as its preview shows it
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request, as `donegate approvals` lists it
    id: String,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let by = backend.invocation.user();
    resolve(&args.id, Resolution::Approved { by }, backend).await
}
