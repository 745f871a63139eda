use donegate_control::Control;

use super::wording::announce;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// Give a gated release a share of its name's runs, until they promote it or roll it back
#[derive(clap::Args)]
pub(super) struct Args {
    /// An id to start a canary, or a name to see how its canary stands
    pub(super) release: String,
}

pub(super) async fn execute(
    args: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let (decision, name) = match control.known_name(&args.release).await? {
        Some(name) => (control.tend(&name).await?, name),
        None => {
            let release = control.release(&args.release).await?;
            let started = control.start_canary(&release, &invocation.user()).await?;
            (Some(started), release.content.name)
        }
    };
    announce(decision, &name, control, invocation).await
}
