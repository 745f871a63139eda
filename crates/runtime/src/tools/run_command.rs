use std::sync::Arc;
use std::time::Duration;

use donegate_core::agent::{Access, Performed, RUN_COMMAND, ToolSpec};
use donegate_core::settings::{CommandLine, Settings};
use donegate_core::text::readable;
use donegate_sandbox::Ending;
use serde_json::json;

use super::{Invocation, Outcome, polling, wait};

/// Long enough for a job that cannot start to report its error.
const FIRST_POLL: Duration = Duration::from_millis(200);
/// How a shell reports a program that SIGXFSZ ended.
const FILE_TOO_LARGE: i32 = 153;

pub(super) fn spec(settings: &Settings) -> ToolSpec {
    let (what, command) = match settings.policy.strict {
        true => (
            "an allowed program with its arguments, with no shell,",
            json!({"type": "array", "items": {"type": "string"}}),
        ),
        false => ("a shell command", json!({"type": "string"})),
    };
    let limit = humantime::format_duration(settings.policy.command_timeout);
    let about = format!(
        "Run {what} in the repository, with no input, for at most {limit}. With `background` it becomes a job, for servers and longer work."
    );
    let properties = json!({"command": command, "background": {"type": "boolean"}});
    ToolSpec::new(RUN_COMMAND, Access::Write, &about, properties, &["command"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    command: CommandLine,
    background: Option<bool>,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let workspace = call.workspace().await?;
    let command = workspace.command(&args.command).merged();
    let command = command.env(polling::MARK, "1");
    if args.background == Some(true) {
        let job = Arc::new(workspace.sandbox().spawn(command).await?);
        workspace.jobs.lock().await.insert(call.id.number, job.clone());
        return wait::poll(&job, call.id.number, FIRST_POLL, call).await;
    }
    let timeout = call.tools.config.settings.policy.command_timeout;
    let output = workspace.sandbox().run(command.timeout(timeout)).await?;
    let printed = readable(&output.stdout.bytes());
    let result = call.printed(describe(&output.ending), &printed, !output.ending.success())?;
    Ok(Performed { live: polling::is_poll(&args.command, &workspace).await?, ..result })
}

pub(super) fn describe(ending: &Ending) -> String {
    match ending {
        Ending::DiskFull | Ending::Exited(FILE_TOO_LARGE) => {
            "Killed at the sandbox's disk limit. Remove large files.".into()
        }
        Ending::Exited(code) => format!("Exit status {code}."),
        Ending::Signalled(signal) => format!("Ended by signal {signal}."),
        Ending::TimedOut => {
            "Killed at the time limit. Do less at once, or use `background`.".into()
        }
        Ending::OutOfMemory => "Killed at the sandbox's memory limit. Use less memory.".into(),
        Ending::TooManyProcesses => "Killed at the sandbox's process limit. Start fewer.".into(),
        Ending::NotStarted(cause) => format!("Not started: {cause}."),
    }
}
