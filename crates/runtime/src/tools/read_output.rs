use donegate_core::agent::{Access, ToolSpec};
use donegate_core::settings::Settings;
use serde_json::json;

use super::{Invocation, OperationError, Outcome};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let number = json!({"type": "integer"});
    let properties = json!({"call": number, "offset": number, "limit": number});
    let about = "Read lines of an earlier output that was too long to show.";
    ToolSpec::new("read_output", Access::Read, about, properties, &["call"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    call: u32,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let unknown = || OperationError::Failed(format!("No output is kept as call {}.", args.call));
    let blob = *call.outputs.get(&args.call).ok_or_else(unknown)?;
    let output = call.tools.config.workspaces.blobs().get(blob)?;
    call.page(&String::from_utf8_lossy(&output), args.offset, args.limit)
}
