use donegate_control::Control;

use super::wording::announce;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// Have a release that has passed its gate serve its name
#[derive(clap::Args)]
pub(super) struct Args {
    /// An id, or the start of one
    pub(super) release: String,
}

pub(super) async fn execute(
    args: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let release = control.release(&args.release).await?;
    let decision = control.promote(&release, &invocation.user()).await?;
    announce(decision, &release.content.name, control, invocation).await
}
