//! Decisions and their effect, for a person.

use donegate_control::Control;
use donegate_control::rollout::{Decision, Ruling};
use donegate_service::cases::{CanaryView, RolloutView};

use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

pub(crate) fn describe(Decision { release, ruling, .. }: &Decision) -> String {
    match ruling {
        Ruling::Gate(gate) => match gate.checks.iter().find(|check| !check.passed) {
            Some(check) => {
                format!("{release} failed its gate, on {}: {}", check.name, check.evidence)
            }
            None => format!("{release} passed its gate, in eval {}", gate.eval_id),
        },
        Ruling::Improve(it) => {
            let made = format!("{release}, made from {} to {},", it.parent, it.proposal.edit);
            match it.checks.iter().find(|check| !check.passed) {
                Some(check) => format!("{made} was rejected on {}: {}", check.name, check.evidence),
                None => format!("{made} became a candidate"),
            }
        }
        Ruling::CanaryStart(_) => format!("{release} became the canary"),
        Ruling::CanaryRollback { standing } => {
            format!("the canary {release} was rolled back: {standing}")
        }
        Ruling::Promote { standing: None, .. } => format!("{release} was promoted"),
        Ruling::Promote { standing: Some(it), .. } => {
            format!("the canary {release} was promoted: {it}")
        }
        Ruling::Rollback { to } => format!("{release} was rolled back to {to}"),
    }
}

/// Prints what was decided, if anything, and what the name serves now.
pub(super) async fn announce(
    decision: Option<Decision>,
    name: &str,
    control: &Control,
    invocation: &Invocation,
) -> Result<Exit, Failure> {
    present(&RolloutView::of(name.into(), decision, control).await?, invocation)
}

pub(super) fn present(view: &RolloutView, invocation: &Invocation) -> Result<Exit, Failure> {
    if invocation.json {
        return print::json(view).map(|()| Exit::Done);
    }
    let RolloutView { name, serving, canary, decision } = view;
    decision.iter().try_for_each(|it| print::line(format_args!("Decided: {}.", describe(it))))?;
    print::line(format_args!("`{name}` serves {}.", serving.as_deref().unwrap_or("nothing")))?;
    if let Some(CanaryView { release: id, standing }) = canary {
        print::line(format_args!("Its canary {id} is {standing}."))?;
    }
    Ok(Exit::Done)
}
