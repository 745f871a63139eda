use donegate_runtime::driver::Options;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::{ending, print};

/// Stop a run, wherever it is running, and keep its record
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let result = if let Some(server) = &invocation.server {
        server.cancel(&args.run.on(server, Purpose::Act, invocation).await?).await?
    } else {
        let (runs, id) = args.run.find(invocation).await?;
        runs.cancel(&id, Options::default()).await?
    };
    if invocation.json { print::json(&result) } else { ending::headline(&result, true) }?;
    Ok(Exit::Done)
}
