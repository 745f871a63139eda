use donegate_core::agent::{Access, ToolSpec};
use donegate_core::settings::Settings;
use serde_json::json;

use super::{Invocation, Outcome};

pub(super) fn spec(_: &Settings) -> ToolSpec {
    let about = "Foresee the verdict on your change. With `filter`, only run the tests whose ids contain it, which is quicker.";
    ToolSpec::new("run_tests", Access::Read, about, json!({"filter": {"type": "string"}}), &[])
}

#[derive(serde::Deserialize)]
pub(super) struct Args {
    filter: Option<String>,
}

pub(super) async fn run(args: Args, call: &Invocation) -> Outcome {
    let (files, at) = (&call.tools.files, &call.at);
    let (base, changes) = (files.base(at.base).await?, files.changes(at)?);
    let filter = Vec::from_iter(args.filter.filter(|filter| !filter.is_empty()));
    let (baseline, approved) = (at.baseline()?, &at.approved_tests);
    let feedback = files.verifier.run_tests(&base, baseline, &changes, approved, &filter).await?;
    let mut text = feedback.to_string();
    if !files.config.settings.criteria.is_empty() {
        text += "\n- Note: The criteria are checked only when you finish";
    }
    call.printed(String::new(), &text, feedback.failure_type.is_some() && !feedback.needs_review)
}
