//! Recording a person's decision, for `approve`, `deny` and `answer`.

use donegate_core::run::{Resolution, Steering, Waiting};
use donegate_runtime::runs::Steered;
use serde_json::json;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::print;

pub(crate) async fn resolve(
    id: &str,
    resolution: Resolution,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let unknown = || {
        Failure::wrong_call(format!(
            "{id:?} is not a request's id, which is a run's with a number, like 3f2a9c41d07e-1. \
             `donegate approvals` lists them"
        ))
    };
    let (run, request) = Waiting::parse_id(id.trim()).ok_or_else(unknown)?;
    let run = RunArg { run: run.into(), repo: None };
    let (run, resolution, is_at_rest) = if let Some(server) = &invocation.server {
        let run = run.on(server, Purpose::Act, invocation).await?;
        let decided = server.decide(&format!("{run}-{request}"), &resolution).await?;
        (decided.run_id, decided.resolution, !decided.goes_on)
    } else {
        let (runs, run) = run.find(invocation).await?;
        let steering = Steering::Resolve { request, resolution: resolution.clone() };
        let is_at_rest = match runs.steer(&run, steering).await? {
            Steered::Claimed(log) => log.close().await.stop_reason().is_none(),
            Steered::Live => false,
        };
        (run, resolution, is_at_rest)
    };
    if invocation.json {
        print::json(&json!({"success": true, "id": id, "run_id": run, "resolution": resolution}))?;
    } else if is_at_rest {
        print::line(format_args!("Recorded. To go on: donegate resume {run}"))?;
    } else {
        print::line("Recorded. The run goes on.")?;
    }
    Ok(Exit::Done)
}
