use donegate_runtime::settings::Flag;

use crate::arguments::{ChangeArgs, RunArg};
use crate::backend::Backend;
use crate::exit::{Exit, Result};

/// Judge a finished run's tree again under other settings, with no agent
///
/// The result is a new run, which records the settings that were changed. Apply or accept that one.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Declare that behaviour must not change, so that no failing or new test is needed
    #[arg(long)]
    refactor: bool,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let refactor = args.refactor.then(|| Flag::new("--refactor", "verify.refactor", true));
    let flags = refactor.into_iter().chain(args.changes.flags()?).collect();
    super::conclude(&backend.recheck(&args.run, flags).await?, backend)
}
