use std::path::PathBuf;

use serde_json::json;

use crate::arguments::ReadArg;
use crate::backend::{Backend, Purpose};
use crate::exit::{Exit, Result};

/// Write a run's evidence to a folder, for a reviewer or an archive
///
/// The folder gets the patch, the test reports, a Markdown summary, the result, the settings, and
/// the hashes of the base, the change and the settings.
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
    let files = backend.export(&id, &folder).await?;
    let text = format!("Wrote the evidence. Start with {}", folder.join("summary.md").display());
    let folder = folder.to_string_lossy();
    let document = json!({"success": true, "run_id": id, "folder": folder, "files": files});
    backend.invocation.done(&document, text)
}
