use std::path::PathBuf;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::print;

/// Write a run's files to a new folder, verified or not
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
    let id = if let Some(server) = &invocation.server {
        let id = args.run.result(invocation).await?.run_id;
        server.checkout(&id, &folder).await?;
        id
    } else {
        let (runs, id) = args.run.find_to(Purpose::Read, invocation).await?;
        let (base, tree) = runs.files(&runs.store.state(&id).await?)?;
        base.checkout(&tree, &folder)?;
        id
    };
    if invocation.json {
        print::json(
            &serde_json::json!({"success": true, "run_id": id, "folder": folder.to_string_lossy()}),
        )?;
    } else {
        print::line(format_args!("Wrote the files of run {id} to {}", folder.display()))?;
    }
    Ok(Exit::Done)
}
