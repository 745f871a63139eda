use std::path::Path;

use donegate_core::agent::{Access, ToolSpec};
use donegate_core::settings::Settings;
use donegate_sandbox::EntryKind;
use serde_json::json;

use super::selection::Selection;
use super::{Invocation, OperationError, Outcome};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let properties = json!({"path": {"type": "string"}, "glob": {"type": "string"}});
    let about = "List a folder, or with `glob` the matching files at any depth.";
    ToolSpec::new("list_files", Access::Read, about, properties, &[])
}

pub(super) async fn run(args: Selection, call: &Invocation) -> Outcome {
    let names: Vec<String> = if args.glob.is_some() {
        args.files(call).await?.iter().map(|path| path.display().to_string()).collect()
    } else {
        let folder = Path::new(".").join(args.top(call).await?);
        let workspace = call.workspace().await?;
        let entries =
            workspace.sandbox().list(&folder).await.map_err(OperationError::at(&folder))?;
        let mark = |kind| if kind == EntryKind::Folder { "/" } else { "" };
        entries.iter().map(|it| format!("{}{}", it.name.display(), mark(it.kind))).collect()
    };
    call.printed(format!("{} found.", names.len()), &names.join("\n"), false)
}
