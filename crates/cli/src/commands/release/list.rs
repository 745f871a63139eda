use donegate_control::Control;
use donegate_service::cases::ReleaseRow;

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
    let mut listed = Vec::new();
    for release in control.releases().await? {
        listed.push(ReleaseRow::of(release, control).await?);
    }
    present(listed, invocation)
}

pub(super) fn present(listed: Vec<ReleaseRow>, invocation: &Invocation) -> Result<Exit, Failure> {
    if invocation.json {
        print::json(&listed)?;
    } else if listed.is_empty() {
        print::note("There are no releases yet. See `donegate release create --help`.");
    } else {
        let heading = ["RELEASE", "NAME", "STATE", "CREATED"].map(String::from).to_vec();
        let rows = listed.into_iter().map(|it| vec![it.id, it.name, it.state, it.created_at]);
        print::table(&Vec::from_iter([heading].into_iter().chain(rows)))?;
    }
    Ok(Exit::Done)
}
