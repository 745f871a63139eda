use bytesize::ByteSize;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// With less than this, the next run cannot even start.
const LEAST_ROOM: u64 = 256 << 10;

/// Free the copies of repositories that no unfinished run needs
///
/// Every run's record, patch and files stay readable. It works on a full disk. Copies are also
/// freed without it, once they pass DONEGATE_CACHE_SIZE.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (runs, first) = invocation.runs_making_room().await?;
    let freed = runs.gc().await?;
    let (bytes, bases) = (first.bytes + freed.bytes, first.bases + freed.bases);
    let mut problems = Vec::from_iter(freed.problems.iter().map(ToString::to_string));
    let disk = rustix::fs::statvfs(&invocation.home).map_err(Failure::could_not_run)?;
    // Only root may use the blocks that a file system keeps back.
    let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    if disk.f_blocks > 0 && free.saturating_mul(disk.f_frsize) < LEAST_ROOM {
        problems.push(
            "the disk is still full. What is left in the state folder belongs to runs: \
             `donegate forget RUN` deletes one"
                .into(),
        );
    }
    problems.iter().for_each(|problem| print::error(problem));
    if invocation.json {
        let success = problems.is_empty();
        let mut result =
            serde_json::json!({"success": success, "freed_bytes": bytes, "bases": bases});
        if !success {
            result["error"] = problems.join("\n").into();
        }
        print::json(&result)?;
    } else {
        print::line(format_args!("Freed {}.", ByteSize(bytes)))?;
    }
    Ok(if problems.is_empty() { Exit::Done } else { Exit::CouldNotRun })
}
