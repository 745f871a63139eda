use crate::arguments::RunArg;
use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// Stop a run, wherever it is running, and keep its record
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let result = backend.cancel(&args.run).await?;
    if backend.invocation.json { print::json(&result) } else { render::headline(&result, true) }?;
    Ok(Exit::Done)
}
