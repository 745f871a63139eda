use donegate_core::text::clip;

use crate::arguments::ReadArg;
use crate::backend::{Purpose, find_local};
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::progress::{self, Role};
use crate::{print, render};

const MAX_SHOWN: usize = 4000;

/// Repeat a run from its recorded model replies, and show the first divergence
///
/// No model is called and nothing outside the sandbox is repeated. The exit status is 1 if the
/// replay diverges.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let runs = invocation.runs().await?;
    let id = find_local(&runs, &args.run.into(), Purpose::Read, invocation).await?;
    let replayed = progress::track_as(Role::Replay, invocation, |it| runs.replay(&id, it)).await?;
    match &replayed.divergence {
        _ if invocation.json => {
            let mut document = serde_json::json!(replayed);
            document["success"] = replayed.divergence.is_none().into();
            document["run_id"] = id.into();
            print::json(&document)?;
        }
        None => print::line(format_args!(
            "No divergence: {} effects repeated, {} outside ones taken from the record.",
            replayed.repeated, replayed.not_repeated
        ))?,
        Some(it) => {
            print::line(format_args!(
                "The replay diverges at step {} (event {}), in {}.",
                it.step, it.seq, it.what
            ))?;
            render::section("Recorded", [clip(&it.recorded, MAX_SHOWN)])?;
            render::section("Replayed", [clip(&it.replayed, MAX_SHOWN)])?;
        }
    }
    Ok(if replayed.divergence.is_none() { Exit::Done } else { Exit::NoPass })
}
