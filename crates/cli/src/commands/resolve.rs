//! Recording a person's decision, for `approve`, `deny` and `answer`.

use donegate_core::run::{Resolution, Waiting};
use donegate_service::cases::Decided;
use serde_json::json;

use crate::arguments::RunArg;
use crate::backend::Backend;
use crate::exit::{Exit, Failure, Result};

pub(super) async fn resolve(id: &str, resolution: Resolution, backend: &Backend) -> Result<Exit> {
    let unknown = || {
        Failure::wrong_call(format!(
            "{id:?} is not a request's id, which is a run's with a number, like 3f2a9c41d07e-1. \
             `donegate approvals` lists them"
        ))
    };
    let (run, request) = Waiting::parse_id(id.trim()).ok_or_else(unknown)?;
    let run = RunArg { run: run.into(), repo: None };
    let Decided { run_id: run, resolution, goes_on, .. } =
        backend.decide(&run, request, resolution).await?;
    let text = match goes_on {
        true => "Recorded. The run goes on.".into(),
        false => format!("Recorded. To go on: donegate resume {run}"),
    };
    let document = json!({"success": true, "id": id, "run_id": run, "resolution": resolution});
    backend.invocation.done(&document, text)
}
