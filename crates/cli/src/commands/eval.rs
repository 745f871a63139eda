use std::path::PathBuf;

use donegate_control::Control;
use donegate_control::eval::{Arm, Plan, Report};
use donegate_core::settings::Tag;
use donegate_runtime::settings::Pinned;
use donegate_service::cases::NewEval;

use crate::evaluating::{self, ConductArgs};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::remote::Begin;
use crate::{fleet, print};

/// Run a suite of tasks, and measure a release or compare two
///
/// Nothing is delivered, and every request to a person is denied. The same command resumes an
/// eval that was cut short.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The candidate, by id or name [default: the agent in your settings]
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// The baseline to compare it with
    #[arg(long, value_name = "RELEASE")]
    against: Option<String>,
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    conduct: ConductArgs,
}

#[derive(clap::Args)]
pub(super) struct PlanArgs {
    /// A folder of task files
    suite: PathBuf,
    /// The runs of each task
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Decides the order of the tasks, and the seed that each run gets
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Run only the tasks with this tag
    #[arg(long, value_parser = tag)]
    tag: Vec<Tag>,
}

pub(super) fn tag(text: &str) -> serde_json::Result<Tag> {
    serde_json::from_value(text.to_lowercase().replace(['-', ' '], "_").into())
}

impl PlanArgs {
    pub(super) fn of(
        &self,
        candidate: Arm,
        baseline: Option<Arm>,
        control: &Control,
        invocation: &Invocation,
    ) -> Result<Plan, Failure> {
        let mut suite = control.suite(&invocation.cwd.join(&self.suite))?;
        suite.keep_tagged(&self.tag);
        Ok(Plan { suite, candidate, baseline, repeat: self.repeat, seed: self.seed })
    }
}

pub(super) async fn pinned(
    control: &Control,
    wanted: Option<&str>,
) -> Result<Option<Pinned>, Failure> {
    let Some(wanted) = wanted else { return Ok(None) };
    Ok(Some(control.pin(&control.release(wanted).await?)?))
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    if let Some(server) = &invocation.server {
        let new = NewEval {
            suite: invocation.cwd.join(args.plan.suite).to_string_lossy().into(),
            release: args.release,
            against: args.against,
            repeat: Some(args.plan.repeat),
            seed: args.plan.seed,
            tags: args.plan.tag,
            conduct: Default::default(),
        };
        let report = args.conduct.on_server(server, Begin::Eval(new)).await?.report;
        return conclude(&report, &args.conduct, invocation);
    }
    let control = invocation.control().await?;
    let mode = fleet::mode(&control.runs).await?;
    let arm = |release| Arm { mode: mode.clone(), ..Arm::of(release) };
    let candidate = arm(pinned(&control, args.release.as_deref()).await?);
    let baseline = pinned(&control, args.against.as_deref()).await?.map(|it| arm(Some(it)));
    let plan = args.plan.of(candidate, baseline, &control, invocation)?;
    let report = args.conduct.over(async |conduct| control.eval(plan, conduct).await).await?;
    conclude(&report, &args.conduct, invocation)
}

fn conclude(
    report: &Report,
    conduct: &ConductArgs,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    conduct.present(report, invocation)?;
    if invocation.json {
        print::json(report)?;
    }
    Ok(evaluating::exit_of(report))
}
