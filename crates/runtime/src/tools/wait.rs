use std::time::Duration;

use donegate_core::agent::{Access, Performed, ToolSpec};
use donegate_core::settings::Settings;
use donegate_core::text::readable;
use donegate_sandbox::Job;
use serde_json::json;

use super::run_command::describe;
use super::{Invocation, OperationError, Outcome};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let number = json!({"type": "integer"});
    let properties = json!({"job": number, "seconds": number, "kill": {"type": "boolean"}});
    let about = "Wait for a background job to end, or `kill` it. Gives its new output.";
    ToolSpec::new("wait", Access::Write, about, properties, &["job"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    job: u32,
    seconds: Option<u64>,
    kill: Option<bool>,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let job = call.workspace().await?.jobs.lock().await.get(&args.job).cloned();
    let job =
        job.ok_or_else(|| OperationError::Failed(format!("There is no job {}.", args.job)))?;
    if args.kill == Some(true) {
        job.kill().await;
    }
    let longest = call.tools.config.settings.policy.command_timeout;
    let at_most = args.seconds.map_or(longest, Duration::from_secs).min(longest);
    poll(&job, args.job, at_most, call).await
}

pub(super) async fn poll(job: &Job, number: u32, at_most: Duration, call: &Invocation) -> Outcome {
    let ending = job.wait(at_most).await;
    let text =
        format!("Job {number}: {}", ending.as_ref().map_or("still running.".into(), describe));
    let failed = ending.as_ref().is_some_and(|ending| !ending.success());
    let printed = call.printed(text, &readable(&job.take_output().0.bytes()), failed)?;
    Ok(Performed { live: ending.is_none(), ..printed })
}
