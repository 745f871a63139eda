use std::path::PathBuf;

use crate::arguments::ReadArg;
use crate::backend::{Backend, Purpose};
use crate::exit::{Exit, Result};

/// Write a run's files to a new folder, verified or not
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let folder = backend.invocation.cwd.join(args.folder);
    let id = backend.id(&args.run.into(), Purpose::Read).await?;
    backend.checkout(&id, &folder).await?;
    backend.invocation.done(
        &serde_json::json!({"success": true, "run_id": id, "folder": folder.to_string_lossy()}),
        format!("Wrote the files of run {id} to {}", folder.display()),
    )
}
