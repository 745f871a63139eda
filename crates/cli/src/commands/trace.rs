use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Print a run's events as JSON Lines
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print one trajectory in Harbor's format, ATIF, instead
    #[arg(long)]
    atif: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (runs, id) = args.run.find(invocation).await?;
    if args.atif {
        print::json(&donegate_control::atif::trajectory(&id, &runs.store.records(&id).await?))?;
    } else if invocation.json {
        print::json(&runs.store.records(&id).await?)?;
    } else {
        print::bytes((runs.store.lines(&id).await?.join("\n") + "\n").as_bytes())?;
    }
    Ok(Exit::Done)
}
