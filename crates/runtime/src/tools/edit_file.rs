use std::path::PathBuf;

use donegate_core::agent::{Access, Performed, ToolSpec};
use donegate_core::settings::Settings;
use serde::Deserialize;
use serde_json::json;

use super::splice::splice;
use super::{Invocation, Outcome, reply};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let text = json!({"type": "string"});
    let edit = json!({"type": "object", "properties": {"old": text, "new": text}, "required": ["old", "new"]});
    let more = json!({"type": "array", "items": edit});
    let properties =
        json!({"path": text, "old": text, "new": text, "all": {"type": "boolean"}, "more": more});
    let about = "Replace the one exact occurrence of `old`, or `all` of them. `more` holds further edits to the file; if one fails, none is made.";
    ToolSpec::new("edit_file", Access::Write, about, properties, &["path", "old", "new"])
}

#[derive(Deserialize)]
pub(super) struct Args {
    path: PathBuf,
    #[serde(flatten)]
    first: Edit,
    more: Option<Vec<Edit>>,
}

#[derive(Deserialize)]
struct Edit {
    old: String,
    new: String,
    all: Option<bool>,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let workspace = call.workspace().await?;
    let path = workspace.locate_to_change(&args.path).await?;
    let file = path.to_string_lossy().into_owned();
    let mut content = workspace.read(&path).await?;
    for (number, edit) in (1..).zip([&args.first].into_iter().chain(args.more.iter().flatten())) {
        match splice(&content, &edit.old, &edit.new, edit.all == Some(true)) {
            Ok(edited) => content = edited,
            Err(error) => {
                let text =
                    format!("Nothing was changed in {file}. In edit {number}, {}", error.reason);
                return call.printed(text, &error.lines, true);
            }
        }
    }
    workspace.write(&path, &content).await?;
    Ok(Performed { file: Some(file.clone()), ..reply(format!("Edited {file}.")) })
}
