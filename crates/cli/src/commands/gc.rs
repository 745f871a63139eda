use bytesize::ByteSize;

use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

/// With less free space than this, the next run cannot even start.
const MIN_FREE_BYTES: u64 = 256 << 10;

/// Delete the cached copies of repositories that no unfinished run needs
///
/// Every run's record, patch and files stay readable. This works on a full disk. Copies are also
/// deleted automatically once they exceed DONEGATE_CACHE_SIZE.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit> {
    let (runs, first) = invocation.runs_freeing_space().await?;
    let freed = runs.gc().await?;
    let (bytes, bases) = (first.bytes + freed.bytes, first.bases + freed.bases);
    let mut problems = Vec::from_iter(freed.problems.iter().map(ToString::to_string));
    let disk = rustix::fs::statvfs(&invocation.home).map_err(Failure::could_not_run)?;
    // Only root may use the blocks that a file system keeps back.
    let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    if disk.f_blocks > 0 && free.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES {
        problems.push(
            "the disk is still full. What is left in the state folder belongs to runs: \
             `donegate forget RUN` deletes one"
                .into(),
        );
    }
    problems.iter().for_each(|problem| print::error(problem));
    let success = problems.is_empty();
    let mut document =
        serde_json::json!({"success": success, "freed_bytes": bytes, "bases": bases});
    if !success {
        document["error"] = problems.join("\n").into();
    }
    invocation.done(&document, format!("Freed {}.", ByteSize(bytes)))?;
    Ok(if success { Exit::Done } else { Exit::CouldNotRun })
}
