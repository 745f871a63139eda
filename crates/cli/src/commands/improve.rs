use std::path::PathBuf;

use donegate_control::improve::{
    Allowance, Bounds, Conclusion, Edit, ImproveRequest, Improvement, Proposal, Stage,
};
use donegate_core::verdict::some_of;
use serde_json::json;

use crate::evaluation::{self, EvalArgs};
use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::{print, render};

/// Propose one edit to a release from its failures, and test it on held-out tasks
///
/// An accepted edit becomes a new release, which must still pass its gate. The same command resumes
/// an interrupted round, and tries another edit after a rejection.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A release's id or its prefix, or a name for the release that it serves
    release: String,
    /// A folder of task files, some of them tagged held_out [default: the release's gate.suite]
    #[arg(long, value_name = "DIR")]
    suite: Option<PathBuf>,
    /// What may change: instructions, skills, or a key and its range, as in budget.attempts=2..5
    /// [default: instructions and skills]
    #[arg(long, value_name = "WHAT")]
    allow: Vec<Allowance>,
    /// The model that proposes the edit [default: built-in rules propose it]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Stop at the proposal. The same command without this validates it
    #[arg(long)]
    propose_only: bool,
    /// How many times to run each task
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(2..=1000))]
    repeat: u32,
    /// Seed for the order of the tasks and for each run
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    conduct: EvalArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let control = invocation.control().await?;
    let commission = ImproveRequest {
        parent: control.release(&args.release).await?,
        suite: args.suite.map(|folder| invocation.cwd.join(folder)),
        bounds: Bounds::of(&args.allow),
        model: args.model,
        repeat: args.repeat,
        seed: args.seed,
        propose_only: args.propose_only,
        by: invocation.user(),
    };
    let round = async |conduct| control.improve(&commission, conduct, announce).await;
    let conclusion = args.conduct.track(round).await?;
    let last_eval = match &conclusion {
        Conclusion::Unfinished(report) => Some(&report.eval_id),
        Conclusion::Decided { improvement: it, .. } => {
            it.held_out_eval.as_ref().or(Some(&it.replay_eval))
        }
        _ => None,
    };
    if let Some(eval) = last_eval {
        args.conduct.copy_page(&control.report(eval).await?, invocation);
    }
    let (outcome, exit, mut document) = match &conclusion {
        Conclusion::NothingToPropose => ("nothing_to_propose", Exit::NoPass, json!({})),
        Conclusion::Proposed(proposal) => ("proposed", Exit::Done, json!(proposal)),
        Conclusion::Unfinished(report) => {
            let exit = if report.runs_left > 0 { Exit::NoPass } else { Exit::CouldNotRun };
            ("unfinished", exit, json!({"eval": report}))
        }
        Conclusion::Decided { candidate, improvement } => {
            let mut document = json!(improvement);
            document["candidate"] = json!(candidate);
            match improvement.accepted {
                true => ("accepted", Exit::Done, document),
                false => ("rejected", Exit::NoPass, document),
            }
        }
    };
    if invocation.json {
        document["outcome"] = json!(outcome);
        document["parent"] = json!(commission.parent.id);
        return print::json(&document).map(|()| exit);
    }
    match &conclusion {
        Conclusion::NothingToPropose => print::line(
            "\nThe rules have no untried edit within the bounds. Widen --allow, or pass --model.",
        ),
        Conclusion::Proposed(proposal) => present(proposal),
        Conclusion::Unfinished(report) => {
            render::section("Errors", evaluation::errors_in(report))?;
            render::section("Nothing is decided", report.caveats())
        }
        Conclusion::Decided { candidate, improvement } => present_decision(candidate, improvement),
    }
    .map(|()| exit)
}

fn announce(stage: Stage) {
    print::note(match stage {
        Stage::Mining => "Mining failures on the replay set".into(),
        Stage::Replay(proposal) => format!("Trying on the replay set: {}", proposal.edit),
        Stage::HeldOut => "Trying it on the held-out tasks".to_owned(),
    });
}

/// Prints the edit in full, since a person must read a model's text before it is used in runs.
fn present(Proposal { edit, reason, model }: &Proposal) -> Result<()> {
    let quoted = |text: &str| Vec::from_iter(text.lines().map(|line| format!("│ {line}")));
    let (what, text) = match edit {
        Edit::AddInstruction { text } => ("add the instruction".into(), quoted(text)),
        Edit::AddSkill { description, text, .. } => {
            (edit.to_string(), quoted(&format!("{description}\n\n{text}")))
        }
        _ => (edit.to_string(), Vec::new()),
    };
    let by = format!("By {}: {reason}", model.as_deref().unwrap_or("rule"));
    render::section("Proposal", [what].into_iter().chain(text).chain([by]))
}

fn present_decision(candidate: &str, it: &Improvement) -> Result<()> {
    present(&it.proposal)?;
    let title = match it.accepted {
        true => format!("Accepted, as the candidate release {candidate}"),
        false => "Rejected".into(),
    };
    render::section(&title, it.checks.iter().map(ToString::to_string))?;
    let overused = (it.held_out_eval.is_some() && it.held_out_uses > 0).then(|| {
        format!(
            "These held-out tasks have now judged {} edits, and each is a chance of a false gain. \
             Add new ones.",
            it.held_out_uses + 1
        )
    });
    let left_out = (!it.tasks_left_out.is_empty()).then(|| {
        format!("Not run, since they override the release: {}", some_of(&it.tasks_left_out))
    });
    render::section("Take care", overused.into_iter().chain(left_out))?;
    let next = [
        format!("donegate release diff {} {candidate}", it.parent),
        format!("donegate release gate {candidate}"),
    ];
    render::section("Next", next.into_iter().filter(|_| it.accepted))
}
