use std::path::PathBuf;

use donegate_core::agent::{Access, Performed, ToolSpec};
use donegate_core::settings::Settings;
use serde_json::json;

use super::{Invocation, Outcome, reply};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
    let about = "Create a file, or replace all of one.";
    ToolSpec::new("write_file", Access::Write, about, properties, &["path", "content"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    path: PathBuf,
    content: String,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let workspace = call.workspace().await?;
    let path = workspace.locate_to_change(&args.path).await?;
    workspace.write(&path, args.content.as_bytes()).await?;
    let file = path.to_string_lossy().into_owned();
    Ok(Performed { file: Some(file.clone()), ..reply(format!("Wrote {file}.")) })
}
