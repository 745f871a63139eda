use std::path::PathBuf;

use donegate_control::Control;
use donegate_control::release::Release;
use donegate_runtime::settings::Sources;

use crate::arguments::ChangeArgs;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Record a configuration. The same content always has the same id
#[derive(clap::Args)]
pub(super) struct Args {
    /// What it is a version of, such as `fixer`
    pub(super) name: String,
    /// A file of settings
    #[arg(long, value_name = "FILE", required_unless_present = "from")]
    pub(super) config: Option<PathBuf>,
    /// Start from this release, and not from your own settings
    #[arg(long, value_name = "RELEASE")]
    pub(super) from: Option<String>,
    #[command(flatten)]
    pub(super) changes: ChangeArgs,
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
    present(&control.create(&args.name, &sources).await?, invocation)
}

pub(super) fn present(release: &Release, invocation: &Invocation) -> Result<Exit, Failure> {
    if invocation.json {
        print::json(release)?;
    } else {
        print::line(&release.id)?;
    }
    print::note(match release.content.suite {
        Some(_) => format!("Next: donegate release gate {}", release.id),
        None => "It has no `gate.suite`, so it can be run by its id but never promoted.".into(),
    });
    Ok(Exit::Done)
}
