//! Recording a person's decision, for `approve`, `deny` and `answer`.

use donegate_core::run::{Resolution, Steering, Waiting};
use donegate_runtime::runs::Steered;
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

pub(crate) async fn resolve(
    id: &str,
    resolution: Resolution,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let unknown = || {
        Failure::wrong_call(format!(
            "{id:?} is not a request's id. `donegate approvals` lists them"
        ))
    };
    let (run, request) = Waiting::parse_id(id.trim()).ok_or_else(unknown)?;
    let runs = invocation.runs().await?;
    let run = runs.store.find(run).await?;
    let steered =
        runs.steer(&run, Steering::Resolve { request, resolution: resolution.clone() }).await?;
    let is_at_rest = match steered {
        Steered::Claimed(log) => log.close().await.stop_reason().is_none(),
        Steered::Live => false,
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
