use bytesize::ByteSize;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Free the copies of repositories that no unfinished run needs
///
/// Every run's record, patch and files stay readable.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let freed = invocation.runs().await?.gc().await?;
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
