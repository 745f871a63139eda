//! The `donegate` command: arguments in, text and an exit status out.

mod arguments;
mod commands;
mod deciding;
mod ending;
mod evaluating;
mod exit;
mod fleet;
mod invocation;
mod last;
mod logs;
mod print;
mod releasing;
mod remote;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;

/// Runs a coding agent in a sandbox, and accepts its work only on evidence.
#[derive(Parser)]
#[command(name = "donegate", version, after_help = exit::HELP)]
struct Cli {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    json: bool,
    /// Work against this server, with DONEGATE_TOKEN [default: DONEGATE_SERVER]
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let call = Cli::command().try_get_matches().unwrap_or_else(|error| leave(&error));
    let Cli { json, server, command } =
        Cli::from_arg_matches(&call).unwrap_or_else(|error| leave(&error));
    let name = call.subcommand_name().unwrap_or_default();
    let exit = Invocation::of_this_process(json, server, name)
        .and_then(|invocation| execute(command, invocation, matches!(name, "serve" | "worker")))
        .unwrap_or_else(|failure| failure.report(json));
    ExitCode::from(exit.code())
}

/// Prints the help, the version, or what is wrong with the call.
fn leave(error: &clap::Error) -> ! {
    let mut own = std::env::args_os().take_while(|word| word != "--");
    if error.use_stderr() && own.any(|word| word == "--json") {
        exit::print_failure(error.to_string().trim_start_matches("error: ").trim_end());
    }
    error.exit()
}

fn execute(command: Command, invocation: Invocation, serves: bool) -> Result<Exit, Failure> {
    if !serves {
        let warnings = tracing_subscriber::fmt().with_env_filter("donegate=warn").without_time();
        // A run outlives a terminal that went away.
        let warnings = warnings.log_internal_errors(false);
        warnings.with_target(false).with_writer(std::io::stderr).init();
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let evaluates = matches!(
        command,
        Command::Eval(_) | Command::Ablate(_) | Command::Improve(_) | Command::Release(_)
    );
    if serves || evaluates {
        runtime = tokio::runtime::Builder::new_multi_thread();
    }
    let runtime = runtime.enable_all().build().map_err(Failure::could_not_run)?;
    let outcome = runtime.block_on(command.execute(&invocation));
    // A copy or a prompt that was interrupted must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
