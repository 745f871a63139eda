use std::path::PathBuf;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::print;

/// Write a run's evidence to a folder, for a reviewer or an archive
///
/// It holds the patch, the test reports, a Markdown summary, the result, the settings, and the
/// hashes of the base, the tree and the settings.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let folder = invocation.cwd.join(args.folder);
    let (files, id) = if let Some(server) = &invocation.server {
        let id = args.run.result(invocation).await?.run_id;
        (server.export(&id, &folder).await?, id)
    } else {
        let (runs, id) = args.run.find_to(Purpose::Read, invocation).await?;
        (runs.export(&id, &folder).await?, id)
    };
    if invocation.json {
        let folder = folder.to_string_lossy();
        print::json(
            &serde_json::json!({"success": true, "run_id": id, "folder": folder, "files": files}),
        )?;
    } else {
        print::line(format_args!(
            "Wrote the evidence. Start with {}",
            folder.join("summary.md").display()
        ))?;
    }
    Ok(Exit::Done)
}
