use donegate_core::agent::{Access, ToolSpec};
use donegate_core::settings::Settings;
use donegate_core::text::clip;
use serde_json::json;

use super::{Invocation, OperationError, Outcome, reply};
use crate::survey::skill_body;

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let about = "Get the instructions of a listed skill.";
    ToolSpec::new("load_skill", Access::Read, about, json!({"name": {"type": "string"}}), &["name"])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    name: String,
}

/// A skill is read from the base, as rules are, so it is an instruction and not data.
pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    if let Some((skill, body)) =
        call.tools.workspace.skills.by_name().get(&args.name.trim().to_lowercase())
    {
        let body = clip(body, call.limit * 2);
        return Ok(reply(format!("{body}\n\n[Commands find its files beside {}.]", skill.path)));
    }
    let body = skill_body(&call.tools.files.base(call.at.base).await?, &args.name)?;
    let body =
        body.ok_or_else(|| OperationError::Failed("There is no skill of that name.".into()))?;
    Ok(reply(clip(&body, call.limit * 2)))
}
