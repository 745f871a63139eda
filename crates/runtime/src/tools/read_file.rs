use std::path::PathBuf;

use donegate_core::agent::{Access, Performed, ToolSpec};
use donegate_core::settings::Settings;
use serde_json::json;

use super::{Call, Outcome, said};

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

pub(super) async fn run(args: Args, call: &Call) -> Outcome {
    let desk = call.desk().await?;
    let path = desk.locate(&args.path).await?;
    let content = desk.read(&path).await?;
    if content.contains(&0) {
        let size = content.len();
        return Ok(said(format!(
            "{} is binary, or UTF-16, with {size} bytes. Use a command.",
            path.display()
        )));
    }
    let page = call.page(&String::from_utf8_lossy(&content), args.offset, args.limit)?;
    Ok(Performed { file: Some(path.to_string_lossy().into()), ..page })
}
