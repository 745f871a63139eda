use donegate_control::Control;
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// List the releases, newest first
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn execute(
    _: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let mut rows = vec![["RELEASE", "NAME", "STATE", "CREATED"].map(String::from).to_vec()];
    let mut listed = Vec::new();
    for release in control.releases().await? {
        let (id, name, at) = (release.id, release.content.name, release.created_at);
        let state = control.rollout(&name).await?.state_of(&id);
        listed.push(json!({ "id": id, "name": name, "state": state, "created_at": at }));
        rows.push(vec![id, name, state.into(), at]);
    }
    if invocation.json {
        print::json(&listed)?;
    } else if listed.is_empty() {
        print::note("There are no releases yet. See `donegate release create --help`.");
    } else {
        print::table(&rows)?;
    }
    Ok(Exit::Done)
}
