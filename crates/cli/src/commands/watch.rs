use crate::arguments::{ReadArg, RunArg};
use crate::backend::{Backend, Purpose};
use crate::exit::{Exit, Result};

/// Follow a live run, with all that an outside agent prints
///
/// Text that you type goes to the agent. Ctrl-C leaves the run going. The exit status is the run's.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let id = backend.id(&args.run.into(), Purpose::Read).await?;
    if let Some(result) = backend.watch(&id).await? {
        return super::conclude(&result, backend);
    }
    let text = format!("Run {id} goes on. `donegate cancel {id}` stops it.");
    backend.invocation.done(&backend.result(&RunArg { run: id, repo: None }).await?, text)
}
