//! The `donegate` command: arguments in, text and an exit status out.

mod arguments;
mod backend;
mod client;
mod commands;
mod evaluation;
mod exit;
mod fleet;
mod help;
mod invocation;
mod logs;
mod print;
mod progress;
mod render;
mod summary;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::commands::{Cli, Command};
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;

fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).try_get_matches();
    let matches = matches.unwrap_or_else(|error| exit_with_usage(&error));
    let Cli { json, server, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| exit_with_usage(&error));
    let command = command.unwrap_or_else(|| Command::Status(Default::default()));
    let name = matches.subcommand_name().unwrap_or("status");
    let answers_an_agent = matches!(&command, Command::Hook(it) if it.is_event());
    let exit = Invocation::from_process(json, server, name)
        .and_then(|invocation| execute(command, invocation, matches!(name, "serve" | "worker")))
        .unwrap_or_else(|failure| match answers_an_agent {
            true => commands::hook::answer_failure(&failure),
            false => print::failure(&failure, json),
        });
    ExitCode::from(exit.code())
}

/// Prints the help, the version, or what is wrong with the call.
fn exit_with_usage(error: &clap::Error) -> ! {
    let mut own = std::env::args_os().take_while(|word| word != "--");
    if error.use_stderr() && own.any(|word| word == "--json") {
        print::failure_json(error.to_string().trim_start_matches("error: ").trim_end());
    }
    error.exit()
}

fn execute(command: Command, invocation: Invocation, serves: bool) -> Result<Exit> {
    if !serves {
        let warnings = tracing_subscriber::fmt().with_env_filter("donegate=warn").without_time();
        // A run must keep going after its terminal has closed.
        let warnings = warnings.log_internal_errors(false);
        warnings.with_target(false).with_writer(std::io::stderr).init();
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let evaluates = matches!(
        command,
        Command::Eval(_) | Command::Ablate(_) | Command::Improve(_) | Command::Release(_)
    );
    if serves || evaluates || matches!(command, Command::Batch(_)) {
        runtime = tokio::runtime::Builder::new_multi_thread();
    }
    let runtime = runtime.enable_all().build().map_err(Failure::could_not_run)?;
    let outcome = runtime.block_on(command.execute(invocation));
    // An interrupted file copy or prompt must not delay the exit.
    runtime.shutdown_background();
    outcome
}
