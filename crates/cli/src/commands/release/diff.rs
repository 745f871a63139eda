use donegate_control::Control;
use donegate_control::release::Difference;

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Show what differs between two releases
#[derive(clap::Args)]
pub(super) struct Args {
    /// An id, the start of one, or a name for what it serves
    pub(super) old: String,
    /// The same, for the other release
    pub(super) new: String,
}

pub(super) async fn execute(
    args: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let differences = control.release(&args.old).await?.diff(&control.release(&args.new).await?);
    present(differences, invocation)
}

pub(super) fn present(
    differences: Vec<Difference>,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    if invocation.json {
        return print::json(&differences).map(|()| Exit::Done);
    } else if differences.is_empty() {
        print::note("They do not differ.");
    }
    for Difference { key, old, new } in differences {
        print::line(format_args!("{key}\n  - {old}\n  + {new}"))?;
    }
    Ok(Exit::Done)
}
