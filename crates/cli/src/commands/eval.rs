use crate::backend::Backend;
use crate::evaluation::{self, EvalArgs, PlanArgs};
use crate::exit::{Exit, Result};
use crate::print;

/// Run a suite of tasks, and measure a release or compare two
///
/// Nothing is delivered, and every request to a person is denied. The same command resumes an eval
/// that was interrupted.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The release to measure, by id or name [default: the agent in your settings]
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// The release to compare it with
    #[arg(long, value_name = "RELEASE")]
    against: Option<String>,
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    conduct: EvalArgs,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let report = backend.eval(args.plan, [args.release, args.against], &args.conduct).await?;
    args.conduct.present(&report, &backend.invocation)?;
    if backend.invocation.json {
        print::json(&report)?;
    }
    Ok(evaluation::exit_of(&report))
}
