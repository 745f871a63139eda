use donegate_control::Control;

use super::wording::announce;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// End a name's canary, or else return to the release that served before
#[derive(clap::Args)]
pub(super) struct Args {
    /// The name, as given to `release create`
    pub(super) name: String,
}

pub(super) async fn execute(
    args: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let name = control.name(&args.name).await?;
    let decision = control.rollback(&name, &invocation.user()).await?;
    announce(Some(decision), &name, control, invocation).await
}
