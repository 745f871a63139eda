use std::path::PathBuf;

use donegate_control::Control;
use donegate_runtime::settings::Sources;

use crate::arguments::ChangeArgs;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Record a configuration. The same content always has the same id
#[derive(clap::Args)]
pub(super) struct Args {
    /// What it is a version of, such as `fixer`
    name: String,
    /// A file of settings
    #[arg(long, value_name = "FILE", required_unless_present = "from")]
    config: Option<PathBuf>,
    /// Start from this release, and not from your own settings
    #[arg(long, value_name = "RELEASE")]
    from: Option<String>,
    #[command(flatten)]
    changes: ChangeArgs,
}

pub(super) async fn execute(
    args: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let release = match &args.from {
        Some(parent) => Some(control.pin(&control.release(parent).await?)?),
        None => None,
    };
    let flags = args.changes.flags()?;
    let sources = Sources { release, task: args.config, flags, ..invocation.sources() };
    let release = control.create(&args.name, &sources).await?;
    if invocation.json {
        print::json(&release)?;
    } else {
        print::line(&release.id)?;
    }
    print::note(match release.content.suite {
        Some(_) => format!("Next: donegate release gate {}", release.id),
        None => "It has no `gate.suite`, so it can be run by its id but never promoted.".into(),
    });
    Ok(Exit::Done)
}
