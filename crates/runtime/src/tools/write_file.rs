use std::path::{Path, PathBuf};

use donegate_core::agent::{Access, Performed, ToolSpec};
use donegate_core::context::has_payload_mark;
use donegate_core::settings::Settings;
use serde_json::json;

use super::{Invocation, OperationError, Outcome, reply};
use crate::execution::AgentWorkspace;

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
    if let Some(loss) = loss_in(&args.content, &workspace, &path).await {
        return Err(OperationError::Failed(format!("Nothing was written. {loss} Use edit_file.")));
    }
    workspace.write(&path, args.content.as_bytes()).await?;
    let file = path.to_string_lossy().into_owned();
    Ok(Performed { file: Some(file.clone()), ..reply(format!("Wrote {file}.")) })
}

/// What would be lost by writing back the marks that `read_file` put in place of a file's bytes.
async fn loss_in(content: &str, workspace: &AgentWorkspace, path: &Path) -> Option<&'static str> {
    if has_payload_mark(content) {
        return Some("The content has the mark that stands for base64, and not the data.");
    } else if !content.contains(char::REPLACEMENT_CHARACTER) {
        return None;
    }
    let is_legacy = workspace.read(path).await.is_ok_and(|old| str::from_utf8(&old).is_err());
    is_legacy.then_some("The file is not UTF-8, and its other characters would be lost.")
}
