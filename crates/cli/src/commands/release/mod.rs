mod canary;
mod create;
mod diff;
mod gate;
mod list;
mod promote;
mod rollback;
mod served;
mod show;
mod wording;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
pub(crate) use wording::describe;

/// Pin a configuration, and let it serve only on evidence
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Create(create::Args),
    List(list::Args),
    Show(show::Args),
    Diff(diff::Args),
    Gate(gate::Args),
    Canary(canary::Args),
    Promote(promote::Args),
    Rollback(rollback::Args),
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    if let Some(server) = &invocation.server {
        return served::execute(args.command, server, invocation).await;
    }
    let control = &invocation.control().await?;
    match args.command {
        Command::Create(args) => create::execute(args, control, invocation).await,
        Command::List(args) => list::execute(args, control, invocation).await,
        Command::Show(args) => show::execute(args, control, invocation).await,
        Command::Diff(args) => diff::execute(args, control, invocation).await,
        Command::Gate(args) => gate::execute(args, control, invocation).await,
        Command::Canary(args) => canary::execute(args, control, invocation).await,
        Command::Promote(args) => promote::execute(args, control, invocation).await,
        Command::Rollback(args) => rollback::execute(args, control, invocation).await,
    }
}
