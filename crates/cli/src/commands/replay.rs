use donegate_core::text::clip;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::{ending, print, watch};

const MOST_SHOWN: usize = 4000;

/// Repeat a run from its recorded model replies, and show the first divergence
///
/// No model is called and nothing outside the sandbox is repeated. Exits with 1 at a divergence.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (runs, id) = args.run.find_to(Purpose::Read, invocation).await?;
    let replayed = watch::over(invocation, |options| runs.replay(&id, options)).await?;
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
            ending::section("Recorded", [clip(&it.recorded, MOST_SHOWN)])?;
            ending::section("Replayed", [clip(&it.replayed, MOST_SHOWN)])?;
        }
    }
    Ok(if replayed.divergence.is_none() { Exit::Done } else { Exit::NoPass })
}
