use std::path::PathBuf;

use donegate_core::agent::{Access, Performed, ToolSpec};
use donegate_core::context::without_payloads;
use donegate_core::settings::Settings;
use serde_json::json;

use super::{Invocation, Outcome, reply};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let number = json!({"type": "integer"});
    let properties = json!({"path": {"type": "string"}, "offset": number, "limit": number});
    let about = "Read a text file: `limit` lines from line `offset`, or as much as fits.";
    ToolSpec::new("read_file", Access::Read, about, properties, &["path"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let workspace = call.workspace().await?;
    let path = workspace.locate(&args.path).await?;
    let content = workspace.read(&path).await?;
    if content.contains(&0) {
        let (path, size) = (path.display(), content.len());
        return Ok(reply(format!(
            "{path} is binary, or UTF-16, with {size} bytes. Use a command."
        )));
    }
    let text = String::from_utf8_lossy(&content);
    // A secret must go before the text is cut, since a part of one is not recognised.
    let text = call.tools.config.secrets.redact(&text);
    let page = call.page(&without_payloads(&text), args.offset, args.limit)?;
    Ok(Performed { file: Some(path.to_string_lossy().into()), ..page })
}
