mod create;
mod diff;
mod gate;
mod list;
mod rollout;
mod show;

use crate::backend::Backend;
use crate::backend::RolloutStep::{Canary, Promote, Rollback};
use crate::exit::{Exit, Result};

/// Manage releases: pinned configurations that are used only after they pass a gate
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
    /// Send a share of a name's runs to a gated release, until their results promote it or roll it back
    Canary {
        /// An id to start a canary, or a name to see how its canary stands
        release: String,
    },
    /// Put a release that has passed its gate into service under its name
    Promote {
        /// A release's id or its prefix
        release: String,
    },
    /// End a name's canary, or else return to the release that served before
    Rollback {
        /// The name, as given to `release create`
        name: String,
    },
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    match args.command {
        Command::Create(args) => create::execute(args, backend).await,
        Command::List(args) => list::execute(args, backend).await,
        Command::Show(args) => show::execute(args, backend).await,
        Command::Diff(args) => diff::execute(args, backend).await,
        Command::Gate(args) => gate::execute(args, backend).await,
        Command::Canary { release } => rollout::execute(Canary, &release, backend).await,
        Command::Promote { release } => rollout::execute(Promote, &release, backend).await,
        Command::Rollback { name } => rollout::execute(Rollback, &name, backend).await,
    }
}
