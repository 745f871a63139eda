use crate::arguments::ReadArg;
use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// Show a run's status, plan and evidence, and what is left to do
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let result = backend.result(&args.run.into()).await?;
    if backend.invocation.json {
        return print::json(&result).map(|()| Exit::Done);
    }
    render::headline(&result, true)?;
    print::line(format_args!("On {}", result.repo.display()))?;
    render::release_lines(&result).into_iter().try_for_each(print::line)?;
    if result.isolation != Default::default() {
        print::line(format_args!("Isolated by {}", result.isolation))?;
    }
    result.forked_from.iter().try_for_each(|it| print::line(format_args!("Forked from {it}")))?;
    render::section("Goal", Some(result.goal.clone()).filter(|goal| !goal.is_empty()))?;
    render::section("Plan", result.plan.iter().map(ToString::to_string))?;
    render::section("Notes", result.notes.iter().map(ToString::to_string))?;
    render::body(&result).map(|()| Exit::Done)
}
