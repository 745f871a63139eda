use donegate_control::Control;
use donegate_control::eval::{Conduct, Report};
use donegate_control::gate::Gate;
use donegate_core::verdict::some_of;

use crate::evaluating::ConductArgs;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, print};

/// Hold a release to its [gate], and to the release that serves
#[derive(clap::Args)]
pub(super) struct Args {
    /// An id, or the start of one
    pub(super) release: String,
    /// Do not compare with the release that serves, say if that can no longer run
    #[arg(long)]
    pub(super) alone: bool,
    #[command(flatten)]
    pub(super) conduct: ConductArgs,
}

#[derive(serde::Serialize)]
struct Document<'a> {
    release: &'a str,
    #[serde(flatten)]
    gate: &'a Gate,
    eval: &'a Report,
}

pub(super) async fn execute(
    args: Args,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    let (release, by) = (control.release(&args.release).await?, invocation.user());
    let mode = crate::fleet::mode(&control.runs).await?;
    let gated = args.conduct.over(async |conduct| {
        control.gate(mode, &release, Conduct { alone: args.alone, ..conduct }, &by).await
    });
    let (gate, report) = gated.await?;
    present(&release.id, &gate, &report, &args.conduct, invocation)
}

pub(super) fn present(
    id: &str,
    gate: &Gate,
    report: &Report,
    conduct: &ConductArgs,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    conduct.present(report, invocation)?;
    if !gate.tasks_left_out.is_empty() {
        let tasks = some_of(&gate.tasks_left_out);
        print::note(format_args!("Not run, since they override the release: {tasks}"));
    }
    if invocation.json {
        print::json(&Document { release: id, gate, eval: report })?;
    } else {
        let checks = gate.checks.iter().map(ToString::to_string);
        let verb = if gate.passed { "passed" } else { "failed" };
        ending::section(&format!("Release {id} {verb} its gate"), checks)?;
        let canary = gate.against.as_ref().map(|_| format!("donegate release canary {id}"));
        let next = canary.into_iter().chain([format!("donegate release promote {id}")]);
        ending::section("Next", next.filter(|_| gate.passed))?;
    }
    Ok(if gate.passed { Exit::Done } else { Exit::NoPass })
}
