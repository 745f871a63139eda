use donegate_control::release::Difference;

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::print;

/// Show what differs between two releases
#[derive(clap::Args)]
pub(super) struct Args {
    /// A release's id or its prefix, or a name for the release that it serves
    old: String,
    /// The same, for the other release
    new: String,
}

pub(super) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let differences = backend.release_diff(&args.old, &args.new).await?;
    if backend.invocation.json {
        return print::json(&differences).map(|()| Exit::Done);
    } else if differences.is_empty() {
        print::note("They do not differ.");
    }
    for Difference { key, old, new } in differences {
        print::line(format_args!("{key}\n  - {old}\n  + {new}"))?;
    }
    Ok(Exit::Done)
}
