use std::path::PathBuf;

use donegate_runtime::settings::{self, Sources};

use super::SuiteArgs;
use crate::arguments::ChangeArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;

/// Import Harbor task folders
///
/// No image is built. A task is kept if its tests fail in your sandbox, and pass there after its
/// own solution.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suite: SuiteArgs,
    /// A task's folder, or one that holds some
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(super) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    // The settings of the project in the working folder must not apply to these tasks.
    let sources = Sources { flags: args.changes.flags()?, ..invocation.sources() };
    let settings = settings::load_with(&sources, |_| Ok::<_, Failure>(None))?;
    let folders = Vec::from_iter(args.folders.iter().map(|folder| invocation.cwd.join(folder)));
    let control = invocation.control().await?;
    args.suite
        .fill(invocation, async |to| control.import_harbor(&folders, &settings, to).await)
        .await
}
