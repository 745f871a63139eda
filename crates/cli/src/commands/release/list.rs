use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::print;

/// List the releases, newest first
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn execute(_: Args, backend: &Backend) -> Result<Exit> {
    let listed = backend.releases().await?;
    if backend.invocation.json {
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
