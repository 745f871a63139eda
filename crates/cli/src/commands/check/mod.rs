mod history;
mod places;
mod reports;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use donegate_core::run::Status;
use donegate_runtime::runs::Subject;
use donegate_runtime::settings::Flag;
use donegate_workspace::MAX_CHANGED_BYTES;

use crate::arguments::{SettingsArgs, flag};
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{progress, render};
use reports::ReportArgs;

/// Verify an existing change, whoever wrote it
///
/// The repository's settings are read from the base, never from the change.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true))]
pub(crate) struct Args {
    /// Verify the working tree's changes since this branch, tag or commit
    #[arg(long, value_name = "REF", group = "change")]
    base: Option<String>,
    /// With --base, verify this branch, tag or commit instead of the working tree
    #[arg(long, value_name = "REF", conflicts_with_all = ["patch", "history"])]
    head: Option<String>,
    /// Verify this patch, applied to the working tree; `-` reads standard input
    #[arg(long, value_name = "FILE", group = "change")]
    patch: Option<PathBuf>,
    /// Judge each of the last N first-parent commits under today's settings, and print a table
    #[arg(long, value_name = "N", group = "change", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    history: Option<u32>,
    /// Exit with 0 for a change that needs review too
    #[arg(long)]
    allow_review: bool,
    /// The test command
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// Declare that behaviour must not change, so that no failing or new test is needed
    #[arg(long)]
    refactor: bool,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let flags = [
        flag("--verify", "verify.command", args.verify),
        args.refactor.then(|| Flag::new("--refactor", "verify.refactor", true)),
    ];
    let sources = args.settings.sources(invocation, flags)?;
    if let Some(most) = args.history {
        return history::judge(sources, most, invocation).await;
    }
    let subject = match args.patch {
        Some(file) => Subject::Patch(read_patch(&file).map_err(|error| {
            Failure::wrong_call(format!("cannot read the patch {}: {error}", file.display()))
        })?),
        None => match args.head {
            Some(head) => Subject::Between(args.base.unwrap_or_default(), head),
            None => Subject::Since(args.base.unwrap_or_default()),
        },
    };
    let runs = invocation.runs().await?;
    let result =
        progress::track(invocation, |options| runs.check(sources, subject, options)).await?;
    args.reports.write(&result, &runs).await?;
    let exit = render::conclude(&result, invocation)?;
    Ok(if args.allow_review && result.status == Status::NeedsReview { Exit::Done } else { exit })
}

fn read_patch(file: &Path) -> io::Result<Vec<u8>> {
    let from: Box<dyn Read> =
        if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut patch = Vec::new();
    if from.take(MAX_CHANGED_BYTES + 1).read_to_end(&mut patch)? as u64 > MAX_CHANGED_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {}. Leave generated files out of it, or split the change",
            bytesize::ByteSize(MAX_CHANGED_BYTES)
        )));
    }
    Ok(patch)
}

#[test]
fn a_patch_with_no_end_is_refused() {
    let refusal = read_patch(Path::new("/dev/zero")).unwrap_err().to_string();
    assert!(refusal.starts_with("it is larger than 256.0 MiB."), "{refusal}");
}
