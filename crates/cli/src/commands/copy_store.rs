use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::print;

/// Copy this machine's store into PostgreSQL and an object store
///
/// Everything in the state folder's SQLite files goes to DONEGATE_DATABASE_URL, and the runs' files
/// go to DONEGATE_BLOBS_URL. The state folder is unchanged, and it is safe to run again.
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit> {
    let copied = invocation.runs().await?.copy_from_state_folder().await?;
    for id in &copied.damaged {
        print::note(format_args!("the log of run {id} is damaged, so its base was not copied"));
    }
    if invocation.json {
        let mut result = serde_json::json!(copied);
        result["success"] = true.into();
        print::json(&result)?;
        return Ok(Exit::Done);
    }
    let tables = copied.tables.iter().map(|(name, count)| (name.as_str(), count));
    print::line(format_args!("{:<16} {:>9} {:>9}", "", "Here", "New there"))?;
    for (name, count) in tables.chain([("blobs", &copied.blobs), ("bases", &copied.bases)]) {
        print::line(format_args!("{name:<16} {:>9} {:>9}", count.total, count.new))?;
    }
    Ok(Exit::Done)
}
