mod stat;

use serde_json::json;

use crate::arguments::ReadArg;
use crate::backend::Backend;
use crate::exit::{Exit, Failure, Result};
use crate::print;

/// Print a run's change as a patch for `git apply`
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
    /// Print how many lines each file gains and loses instead
    #[arg(long)]
    stat: bool,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let (patch, id, changed_files) = backend.patch(&args.run.into()).await?;
    if args.stat {
        let files = stat::of(&patch);
        let document = json!({"run_id": id, "changed_files": changed_files, "files": files});
        return backend.invocation.done(&document, stat::lines(&files).join("\n"));
    } else if !backend.invocation.json {
        return print::bytes(&patch).map(|()| Exit::Done);
    }
    let patch = String::from_utf8(patch).map_err(|_| {
        Failure::wrong_call("the patch is not UTF-8, so JSON cannot hold it. Leave out --json")
    })?;
    print::json(&json!({"run_id": id, "changed_files": changed_files, "patch": patch}))?;
    Ok(Exit::Done)
}
