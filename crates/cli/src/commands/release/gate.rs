use donegate_control::eval::Report;
use donegate_control::gate::Gate;
use donegate_core::verdict::some_of;

use crate::backend::Backend;
use crate::evaluation::EvalArgs;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// Test a release against its [gate] thresholds and against the release in service
#[derive(clap::Args)]
pub(super) struct Args {
    /// A release's id or its prefix
    release: String,
    /// Do not compare with the release in service, for example if that can no longer run
    #[arg(long)]
    alone: bool,
    #[command(flatten)]
    conduct: EvalArgs,
}

#[derive(serde::Serialize)]
struct Document<'a> {
    release: &'a str,
    #[serde(flatten)]
    gate: &'a Gate,
    eval: &'a Report,
}

pub(super) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let (id, gate, report) = &backend.gate(&args.release, args.alone, &args.conduct).await?;
    args.conduct.present(report, &backend.invocation)?;
    if !gate.tasks_left_out.is_empty() {
        let tasks = some_of(&gate.tasks_left_out);
        print::note(format_args!("Not run, since they override the release: {tasks}"));
    }
    if backend.invocation.json {
        print::json(&Document { release: id, gate, eval: report })?;
    } else {
        let checks = gate.checks.iter().map(ToString::to_string);
        let verb = if gate.passed { "passed" } else { "failed" };
        render::section(&format!("Release {id} {verb} its gate"), checks)?;
        let canary = gate.against.as_ref().map(|_| format!("donegate release canary {id}"));
        let next = canary.into_iter().chain([format!("donegate release promote {id}")]);
        render::section("Next", next.filter(|_| gate.passed))?;
    }
    Ok(if gate.passed { Exit::Done } else { Exit::NoPass })
}
