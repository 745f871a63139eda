use serde_json::json;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::print;

/// Print a run's change as a patch for `git apply`
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (patch, id, changed_files) = if let Some(server) = &invocation.server {
        let run = args.run.result(invocation).await?;
        (server.patch(&run.run_id).await?, run.run_id, run.changed_files)
    } else {
        let (runs, id) = args.run.find_to(Purpose::Read, invocation).await?;
        let ((base, tree), mut patch) = (runs.files(&runs.store.state(&id).await?)?, Vec::new());
        base.diff(&tree, &mut patch)?;
        (patch, id, tree.changed_files())
    };
    if !invocation.json {
        return print::bytes(&patch).map(|()| Exit::Done);
    }
    let patch = String::from_utf8(patch).map_err(|_| {
        Failure::wrong_call("the patch is not UTF-8, so JSON cannot hold it. Leave out --json")
    })?;
    print::json(&json!({"run_id": id, "changed_files": changed_files, "patch": patch}))?;
    Ok(Exit::Done)
}
