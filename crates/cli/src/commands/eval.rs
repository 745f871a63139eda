use std::path::PathBuf;

use donegate_control::eval::{Arm, Plan};
use donegate_core::settings::Tag;

use crate::evaluating::ConductArgs;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Run a suite of tasks, and measure a release or compare two
///
/// Nothing is delivered, and every request to a person is denied. The same command resumes an
/// eval that was cut short.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of task files
    suite: PathBuf,
    /// The candidate, by id or name [default: the agent in your settings]
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// The baseline to compare it with
    #[arg(long, value_name = "RELEASE")]
    against: Option<String>,
    /// The runs of each task
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Decides the order of the tasks, and the seed that each run gets
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Run only the tasks with this tag
    #[arg(long, value_parser = tag)]
    tag: Vec<Tag>,
    #[command(flatten)]
    conduct: ConductArgs,
}

pub(super) fn tag(text: &str) -> serde_json::Result<Tag> {
    serde_json::from_value(text.to_lowercase().replace(['-', ' '], "_").into())
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let control = invocation.control().await?;
    let pin = async |wanted: &Option<String>| match wanted {
        Some(wanted) => control.pin(&control.release(wanted).await?).map(Some),
        None => Ok(None),
    };
    let candidate = Arm::of(pin(&args.release).await?);
    let baseline = pin(&args.against).await?.map(|release| Arm::of(Some(release)));
    let mut suite = control.suite(&invocation.cwd.join(&args.suite))?;
    if !args.tag.is_empty() {
        suite.tasks.retain(|task| task.file.tags.iter().any(|tag| args.tag.contains(tag)));
    }
    let plan = Plan { suite, candidate, baseline, repeat: args.repeat, seed: args.seed };
    let report = args.conduct.over(async |conduct| control.eval(plan, conduct).await).await?;
    args.conduct.present(&report, invocation)?;
    if invocation.json {
        print::json(&report)?;
    }
    Ok(if report.runs_left > 0 {
        Exit::NoPass
    } else if report.all.arms().any(|arm| arm.rate_without_errors.is_none()) {
        Exit::CouldNotRun
    } else {
        Exit::Done
    })
}
