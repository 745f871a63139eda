use std::collections::BTreeSet;
use std::path::PathBuf;

use bytesize::ByteSize;
use donegate_control::Control;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::{self, Purpose, Source};
use crate::print;

/// Delete runs, and all stored content that no other run needs
///
/// This cannot be undone. A run that waits or was interrupted is deleted too; one that has a
/// process is refused.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last` for this repository's newest
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// The repository whose `last` run is meant [default: the one around the working folder]
    #[arg(short = 'C', value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Also delete what the object store has of runs that this database does not know
    #[arg(long)]
    unknown_too: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (runs, first) = invocation.runs_making_room().await?;
    let mut ids = BTreeSet::new();
    for name in &args.runs {
        ids.insert(match last::is_meant(name) {
            true => {
                Source::Store(&runs).last(args.repo.as_deref(), Purpose::Act, invocation).await?
            }
            false => runs.store.find(name).await?,
        });
    }
    let ids = Vec::from_iter(ids);
    // Making the tables of releases would take room that a full disk lacks.
    let freed = if runs.store.database().is_shared() || runs.home.join("control.db").exists() {
        Control::open(runs).await?.forget(&ids, args.unknown_too).await?
    } else {
        runs.empty(&ids, args.unknown_too, async || Ok(Vec::new())).await?.delete().await?
    };
    let bytes = first.bytes + freed.bytes + freed.remote_bytes;
    if invocation.json {
        print::json(&serde_json::json!({"success": true, "runs": ids, "freed_bytes": bytes}))?;
    } else {
        print::line(format_args!("Deleted {}, and freed {}.", ids.join(", "), ByteSize(bytes)))?;
    }
    Ok(Exit::Done)
}
