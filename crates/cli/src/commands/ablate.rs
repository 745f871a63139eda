use donegate_control::eval::{Ablation, Arm, Report};
use donegate_core::text::one_line;

use crate::commands::eval::{PlanArgs, pinned};
use crate::evaluating::{self, ConductArgs};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print};

/// Measure what one part is worth, by running a suite with it and without
///
/// It is an eval whose baseline lacks the part. Weakened runs stay in the sandbox, and are never
/// verified or delivered.
#[derive(clap::Args)]
// One run of each task says too little about a part whose worth shows only now and then.
#[command(mut_arg("repeat", |repeat| repeat.default_value("5")))]
pub(crate) struct Args {
    part: Part,
    #[command(flatten)]
    plan: PlanArgs,
    /// The release to run, by id or name [default: the agent in your settings]
    #[arg(long, value_name = "RELEASE", required_if_eq("part", "release"))]
    release: Option<String>,
    /// The old release, for `ablate release`
    #[arg(long, value_name = "RELEASE", required_if_eq("part", "release"))]
    against: Option<String>,
    #[command(flatten)]
    conduct: ConductArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Against one attempt on the goal alone, with no path policy
    Harness,
    /// Against feedback that says only that an attempt failed
    Feedback,
    /// Against taking the agent's word
    Verifier,
    /// Kill every run: resuming against starting again
    State,
    /// A new release against an old one, on the tasks that are not held out
    Release,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let ablation = match args.part {
        Part::Harness => Some(Ablation::Harness),
        Part::Feedback => Some(Ablation::Feedback),
        Part::Verifier => Some(Ablation::Verifier),
        Part::State => Some(Ablation::State),
        Part::Release => None,
    };
    if ablation.is_some() && args.against.is_some() {
        return Err(Failure::wrong_call(
            "both arms of this ablation run the same release. Leave out --against",
        ));
    }
    let control = invocation.control().await?;
    let release = pinned(&control, args.release.as_deref()).await?;
    let [candidate, baseline] = match ablation {
        Some(ablation) => ablation.arms(release),
        None => [release, pinned(&control, args.against.as_deref()).await?].map(Arm::of),
    };
    let mut plan = args.plan.of(candidate, Some(baseline), &control, invocation)?;
    plan.suite.tasks.retain(|task| ablation.is_some() || !task.is_held_out());
    let report = args.conduct.over(async |conduct| control.eval(plan, conduct).await).await?;
    args.conduct.present(&report, invocation)?;
    if invocation.json {
        print::json(&report)?;
    } else if ablation.is_none() {
        ending::section("Tasks that the new release solved less often", regressions(&report))?;
    }
    Ok(evaluating::exit_of(&report))
}

fn regressions(report: &Report) -> impl Iterator<Item = String> {
    report.tasks.iter().filter_map(|task| {
        let (new, old) = task.tallies();
        let name = one_line(&task.name, 60);
        (new.rate()? < old.rate()?).then(|| {
            format!(
                "{name}: {} of {}, from {} of {}",
                new.verified, new.runs, old.verified, old.runs
            )
        })
    })
}
