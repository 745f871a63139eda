use bytesize::ByteSize;
use donegate_runtime::workspace::{Freed, Workspaces};

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Free the copies of repositories that no unfinished run needs
///
/// Every run's record, patch and files stay readable.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let mut first = Freed::default();
    let runs = match invocation.runs().await {
        Ok(runs) => runs,
        // On a full disk the store opens only once something else has gone.
        Err(failure) => {
            first = invocation.workspaces().ok().and_then(without_store).ok_or(failure)?;
            invocation.runs().await?
        }
    };
    let mut freed = runs.gc().await?;
    (freed.bytes, freed.bases) = (freed.bytes + first.bytes, freed.bases + first.bases);
    freed.problems.iter().for_each(print::note);
    if invocation.json {
        print::json(
            &serde_json::json!({"success": true, "freed_bytes": freed.bytes, "bases": freed.bases}),
        )?;
    } else {
        print::line(format_args!("Freed {}.", ByteSize(freed.bytes)))?;
    }
    Ok(Exit::Done)
}

fn without_store(workspaces: Workspaces) -> Option<Freed> {
    workspaces.gc().ok()?.sparing_all().ok()
}
