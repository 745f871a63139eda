use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print};

/// Show how a run stands: its plan, its evidence and what is left
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let result = args.run.result(invocation).await?;
    if invocation.json {
        return print::json(&result).map(|()| Exit::Done);
    }
    ending::headline(&result, true)?;
    print::line(format_args!("On {}", result.repo.display()))?;
    ending::release_lines(&result).into_iter().try_for_each(print::line)?;
    if result.isolation != Default::default() {
        print::line(format_args!("Isolated by {}", result.isolation))?;
    }
    result
        .forked_from
        .iter()
        .try_for_each(|from| print::line(format_args!("Forked from {from}")))?;
    ending::section("Goal", Some(result.goal.clone()).filter(|goal| !goal.is_empty()))?;
    ending::section("Plan", result.plan.iter().map(ToString::to_string))?;
    ending::section("Notes", result.notes.iter().map(ToString::to_string))?;
    ending::body(&result).map(|()| Exit::Done)
}
