use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use donegate_core::settings::Settings;
use donegate_host::network::Observer;
use donegate_runtime::settings;
use donegate_sandbox::{Command, Ending, NotStarted};
use donegate_workspace::{Saved, ServiceFailure, Workspace, WorkspaceError, WorkspaceStore};
use parking_lot::Mutex;
use serde_json::json;

use crate::arguments::SettingsArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

/// What a shell reports for a command that Ctrl-C ended.
pub(super) const INTERRUPTED: u8 = 130;
const MAX_LISTED: usize = 5;

/// Run one command in the sandbox that an agent would get
///
/// It starts at the top of a private view of the repository, and all that it writes is thrown
/// away. Command rules and the time limit do not apply. The exit status is the command's own.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    settings: SettingsArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<String>,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let settings = settings::load(&args.settings.sources(invocation, [])?)?;
    settings::require_folders(&settings, &invocation.env)?;
    let workspaces = invocation.workspaces()?;
    let owner = format!("exec-{:016x}", RandomState::new().hash_one(()));
    let outcome = match open(&workspaces, &owner, &settings, &args.command, invocation).await {
        Ok((workspace, advice)) => tokio::select! {
            outcome = run(&workspace, args.command, advice, invocation.json) => outcome,
            Ok(()) = tokio::signal::ctrl_c() => Ok(Exit::Passed(INTERRUPTED)),
        },
        Err(error) => Err(Failure::could_not_run(error)),
    };
    if let Err(error) = workspaces.release(&owner) {
        print::note(error);
    }
    outcome
}

/// Also returns advice to print if the command cannot find a program.
async fn open(
    workspaces: &WorkspaceStore,
    owner: &str,
    settings: &Settings,
    argv: &[String],
    invocation: &Invocation,
) -> Result<(Workspace, Option<String>), WorkspaceError> {
    let masked = donegate_verify::Verifier::masked(settings);
    let base = workspaces.capture_for(owner, settings)?;
    let factory = workspaces.factory(owner, settings, &invocation.env, masked)?.running(&argv[0]);
    let advice = factory.advice_on_scripts(argv.iter().map(String::as_str));
    Ok((factory.witnessed_by(report_refusals()).for_agent(&base, None, None).await?, advice))
}

pub(super) fn report_refusals() -> Observer {
    let told = Mutex::new(BTreeSet::new());
    Arc::new(move |connection| {
        let mut told = told.lock();
        let is_new = |advice: &String| told.len() < MAX_LISTED && told.insert(advice.clone());
        connection.advice().filter(is_new).into_iter().for_each(print::note);
        Box::pin(std::future::ready(true))
    })
}

async fn run(
    workspace: &Workspace,
    argv: Vec<String>,
    advice: Option<String>,
    as_json: bool,
) -> Result<Exit> {
    let (sandbox, command) = (workspace.sandbox(), Command::argv(argv.clone()));
    if let Some(failure) = workspace.start_services().await.map_err(Failure::could_not_run)? {
        let ServiceFailure { name, why, output } = failure;
        print::note(format_args!("The service {name} {why}.\n{}", output.trim_end()));
    }
    let (ending, output) = if as_json {
        let output = sandbox.run(command).await.map_err(Failure::could_not_run)?;
        (output.ending.clone(), Some(output))
    } else {
        (sandbox.run_attached(command).await.map_err(Failure::could_not_run)?, None)
    };
    explain(&ending, &argv[0]).into_iter().for_each(print::note);
    advice.filter(|_| matches!(ending.code(), 126 | 127)).into_iter().for_each(print::note);
    sandbox.end_processes().await.map_err(Failure::could_not_run)?;
    let Saved { tree, reverted, .. } =
        workspace.snapshot().await.map_err(Failure::could_not_run)?;
    let changed = tree.changed_files();
    match output {
        Some(output) => print::json(&json!({
            "success": ending.success(),
            "exit_code": ending.code(),
            "stdout": output.stdout.text(),
            "stderr": output.stderr.text(),
            "changed_files": changed,
            "reverted": reverted,
        }))?,
        None => describe(&changed, &reverted),
    }
    Ok(Exit::Passed(u8::try_from(ending.code()).unwrap_or(u8::MAX)))
}

/// Explains an ending that the command's own output cannot, such as a limit that killed it.
fn explain(ending: &Ending, program: &str) -> Option<String> {
    Some(match ending {
        Ending::NotStarted(NotStarted::NotFound) if program.contains(' ') => format!(
            "There is no program `{program}`. For a shell line, use `donegate exec -- sh -c '…'`"
        ),
        Ending::NotStarted(NotStarted::NotFound) => format!(
            "There is no program `{program}` in the sandbox. Put it on PATH, or add its folder to \
             `sandbox.read_only`"
        ),
        Ending::NotStarted(cause) => format!("Cannot start `{program}`: {cause}"),
        Ending::OutOfMemory => "The command passed the memory limit. Raise `sandbox.memory`".into(),
        Ending::DiskFull => "The command passed the disk limit. Raise `sandbox.disk`".into(),
        Ending::TooManyProcesses => {
            "The command passed the process limit. Raise `sandbox.processes`".into()
        }
        Ending::Exited(_) | Ending::Signalled(_) | Ending::TimedOut => return None,
    })
}

fn describe(changed: &[String], reverted: &[String]) {
    reverted.iter().for_each(|words| print::note(format_args!("An agent would be told: {words}")));
    if !changed.is_empty() {
        let (listed, rest) = changed.split_at(changed.len().min(MAX_LISTED));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        print::note(format_args!("Changed in the sandbox only: {}{more}", listed.join(", ")));
    }
}
