use donegate_runtime::settings::{self, Initialised};

use crate::arguments::RepoArgs;
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::print;

/// Find the test command, and write a short donegate.toml
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    repo: RepoArgs,
    /// The test command to write, instead of the one that is found
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    verify: Option<String>,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let written = settings::init(&args.repo.sources(invocation), args.verify.as_deref())?;
    if invocation.json { print::json(&written) } else { describe(&written) }?;
    Ok(Exit::Done)
}

fn describe(Initialised { file, test }: &Initialised) -> Result<()> {
    print::line(format_args!("Wrote {}, and trusted it.", file.display()))?;
    let Some(test) = test else {
        return print::line("Found no test command. Set `command` under [verify] in that file.");
    };
    print::line(format_args!("Test command: {} (from {})", test.command, test.evidence))?;
    print::line(r#"Next: donegate run "GOAL" --model NAME"#)
}
