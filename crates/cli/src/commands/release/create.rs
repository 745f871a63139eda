use std::path::PathBuf;

use donegate_runtime::settings::Sources;

use crate::arguments::ChangeArgs;
use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::print;

/// Save a configuration as a release. The same content always has the same id
#[derive(clap::Args)]
pub(super) struct Args {
    /// The name that the release is a version of, such as `fixer`
    name: String,
    /// A file of settings
    #[arg(long, value_name = "FILE", required_unless_present = "from")]
    config: Option<PathBuf>,
    /// Start from this release, and not from your own settings
    #[arg(long, value_name = "RELEASE")]
    from: Option<String>,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(super) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let sources =
        Sources { task: args.config, flags: args.changes.flags()?, ..backend.invocation.sources() };
    let release = &backend.create_release(args.name, args.from, sources).await?;
    let exit = backend.invocation.done(release, &release.id)?;
    print::note(match release.content.suite {
        Some(_) => format!("Next: donegate release gate {}", release.id),
        None => "It has no `gate.suite`, so it can be run by its id but never promoted.".into(),
    });
    Ok(exit)
}
