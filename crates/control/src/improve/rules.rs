//! Proposals without a model. Their words are fixed, so nothing that an agent printed can become
//! an instruction.

use super::{Edit, Parameter, Proposal, ProposalContext};
use crate::failures::{Cause, Cluster, Symptom};

const CHECK_FIRST: &str =
    "Run the tests before you finish, and finish only once you have seen them pass.";

/// The first edit that may be tried: remedies for the largest cluster first, and removals last.
pub(super) fn propose(context: &ProposalContext) -> Option<Proposal> {
    let remedies = context.failures.iter().flat_map(|cluster| {
        let Cluster { symptom, cause, runs, .. } = cluster;
        let (count, total) = (runs.len(), context.runs);
        let reason = format!("{count} of {total} runs ended in {symptom}, with the cause {cause}.");
        remedies(cluster, context).map(move |edit| (edit, reason.clone()))
    });
    let release = &context.release;
    let instructions = release.instructions.iter().cloned();
    let reason = "No failure calls for another edit, and this may no longer help.";
    let removals = instructions
        .map(|text| Edit::RemoveInstruction { text })
        .chain(release.skills.iter().cloned().map(|name| Edit::RemoveSkill { name }))
        .map(|edit| (edit, reason.into()));
    let mut all = remedies.chain(removals);
    let (edit, reason) = all.find(|(edit, _)| context.objection(edit).is_none())?;
    Some(Proposal { edit, reason, model: None })
}

fn remedies(cluster: &Cluster, context: &ProposalContext) -> impl Iterator<Item = Edit> + use<> {
    let more_of = |key: Parameter| {
        let (now, [least, most]) =
            (context.release.values.get(&key)?, context.bounds.ranges.get(&key)?);
        let value = (now * 2.0).clamp(*least, *most);
        (value > *now).then_some(Edit::Set { key, value })
    };
    let say = |text: &str| Edit::AddInstruction { text: text.into() };
    let in_the_way = match cluster.cause {
        Cause::MissingContext => Some(Parameter::ContextWindow),
        _ => cluster.setting.as_deref().and_then(|key| Parameter::named(key).ok()),
    };
    let used_its_attempts = matches!(cluster.symptom, Symptom::FalseFinish | Symptom::TestsFailed);
    [
        in_the_way.and_then(more_of),
        advice(cluster.cause).map(say),
        (cluster.symptom == Symptom::FalseFinish).then(|| say(CHECK_FIRST)),
        more_of(Parameter::Attempts).filter(|_| used_its_attempts),
    ]
    .into_iter()
    .flatten()
}

fn advice(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Tampering => {
            "Leave the tests and their settings as they are, and mend the source. If a test is \
             wrong, give up and say which."
        }
        Cause::PathRefused => {
            "Before you edit, read which paths you may change, and make the whole change in those. \
             Keep scratch files outside the repository."
        }
        Cause::CommandDenied => {
            "When a command is refused, read the reason, and reach the goal without that command."
        }
        Cause::NetworkRefused => "Work with what is installed, and download nothing.",
        Cause::TimedOut => {
            "Prefer the narrowest command that answers your question, such as one test in place of \
             the whole suite."
        }
        Cause::MissingContext => {
            "Nobody can answer questions. Search the repository for what you lack, and read only \
             the parts of files that you need."
        }
        Cause::NoProgress => {
            "When a step fails twice in the same way, stop. Read the error again, name another \
             cause, and test that one."
        }
        Cause::Budget => "Start from the failing test, and read only the code that it reaches.",
        Cause::FalseFinish => CHECK_FIRST,
        Cause::GaveUp => "Before you give up, reproduce the failure and try one fix.",
        Cause::TestsFailed => {
            "Run the tests before you change anything, find the cause of the failure, and run them \
             again after each change."
        }
        // No instruction to the agent fixes these.
        Cause::Provider | Cause::CouldNotRun | Cause::FlakyTests => return None,
    })
}
