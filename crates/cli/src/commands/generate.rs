use std::path::PathBuf;

use clap::CommandFactory;

use super::Cli;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

/// Write shell completions, man pages, or the settings' JSON Schema
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print the script that completes donegate's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man { dir: PathBuf },
    /// Print the JSON Schema of the settings, for an editor
    Schema,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    match args.what {
        What::Schema => print::json(donegate_runtime::settings::json_schema())?,
        _ if invocation.json => return Err(Failure::wrong_call("only the schema is JSON")),
        What::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "donegate", &mut script);
            print::bytes(&script)?;
        }
        What::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .map_err(|it| {
                Failure::could_not_run(format!("cannot write {}: {it}", dir.display()))
            })?,
    }
    Ok(Exit::Done)
}
