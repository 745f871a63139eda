use std::collections::BTreeSet;
use std::path::PathBuf;

use bytesize::ByteSize;
use donegate_control::Control;

use crate::arguments::RunArg;
use crate::backend::{Purpose, find_local};
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;

/// Delete runs, and all stored content that no other run needs
///
/// This cannot be undone. A waiting or interrupted run can be deleted; a running one cannot.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last` for this repository's newest
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// The repository whose `last` run is meant [default: the one around the working folder]
    #[arg(short = 'C', value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Also delete the object store's data of runs that are not in this database
    #[arg(long)]
    unknown_too: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let (runs, first) = invocation.runs_freeing_space().await?;
    let mut ids = BTreeSet::new();
    for run in args.runs {
        let run = RunArg { run, repo: args.repo.clone() };
        ids.insert(find_local(&runs, &run, Purpose::Act, invocation).await?);
    }
    let ids = Vec::from_iter(ids);
    // Opening `Control` would create its tables, which a full disk has no space for.
    let freed = if runs.store.database().is_shared() || runs.home.join("control.db").exists() {
        Control::open(runs).await?.forget(&ids, args.unknown_too).await?
    } else {
        runs.empty(&ids, args.unknown_too, async || Ok(Vec::new())).await?.delete().await?
    };
    let bytes = first.bytes + freed.bytes + freed.remote_bytes;
    let text = format!("Deleted {}, and freed {}.", ids.join(", "), ByteSize(bytes));
    invocation.done(&serde_json::json!({"success": true, "runs": ids, "freed_bytes": bytes}), text)
}
