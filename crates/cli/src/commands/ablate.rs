use donegate_control::eval::{Ablation, Arm, Report};
use donegate_core::text::one_line;

use crate::evaluation::{self, EvalArgs, PlanArgs, pinned};
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{print, render};

/// Measure what one part of donegate is worth, by running a suite with and without it
///
/// This is an eval whose baseline lacks the part. Baseline runs still use the sandbox, and are
/// never verified or delivered.
#[derive(clap::Args)]
// A part that matters only now and then does not show in a single run of each task.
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
    conduct: EvalArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Compare with one attempt on the goal alone, with no path policy
    Harness,
    /// Compare with feedback that says only that an attempt failed
    Feedback,
    /// Compare with believing the agent when it says that it is done
    Verifier,
    /// Kill every run, and compare resuming it with starting again
    State,
    /// Compare a new release with an old one, on the tasks that are not held out
    Release,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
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
    let report = args.conduct.track(async |conduct| control.eval(plan, conduct).await).await?;
    args.conduct.present(&report, invocation)?;
    if invocation.json {
        print::json(&report)?;
    } else if ablation.is_none() {
        render::section("Tasks that the new release solved less often", regressions(&report))?;
    }
    Ok(evaluation::exit_of(&report))
}

fn regressions(report: &Report) -> impl Iterator<Item = String> {
    report.tasks.iter().filter_map(|task| {
        let (new, old) = task.tallies();
        let name = one_line(&task.name, 60);
        let [now, before] = [&new, &old].map(|it| format!("{} of {}", it.verified, it.runs));
        (new.rate()? < old.rate()?).then(|| format!("{name}: {now}, from {before}"))
    })
}
