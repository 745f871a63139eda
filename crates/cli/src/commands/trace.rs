use crate::arguments::ReadArg;
use crate::backend::{Backend, Purpose};
use crate::exit::{Exit, Result};
use crate::print;

/// Print a run's events as JSON Lines
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
    /// Print one trajectory in Harbor's format, ATIF, instead
    #[arg(long)]
    atif: bool,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let id = backend.id(&args.run.into(), Purpose::Read).await?;
    if args.atif {
        print::json(&donegate_control::atif::trajectory(&id, &backend.records(&id).await?))?;
    } else if backend.invocation.json {
        print::json(&backend.records(&id).await?)?;
    } else {
        print::bytes((backend.event_lines(&id).await?.join("\n") + "\n").as_bytes())?;
    }
    Ok(Exit::Done)
}
