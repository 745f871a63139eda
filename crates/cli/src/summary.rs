//! Many runs at a glance: a line for each, and the commands that move them on.

use std::collections::BTreeMap;
use std::path::Path;

use donegate_core::run::{ActionOutcome, RunResult, Status};
use donegate_core::text::one_line;
use donegate_runtime::runs::batch::Outcome;
use donegate_workspace::GitAddress;

/// The status of a batch's task, as scripts get it.
pub(crate) fn status_of(task: &Outcome) -> String {
    match &task.run {
        Some(run) => run.status.to_string(),
        None if task.error.is_some() => Status::Error.to_string(),
        None => "not_started".into(),
    }
}

/// The run's id and `title`, and below them what a person must know of its status.
pub(crate) fn entry(run: &RunResult, title: &str) -> String {
    let mut findings = run.final_verification.iter().flat_map(|it| &it.findings);
    let finding = findings.next().map(|it| it.headline().to_owned());
    let notes: Vec<String> = match run.status {
        Status::Waiting | Status::Running => {
            run.waiting_on.iter().map(|it| format!("{}: {}", it.id, it.preview)).collect()
        }
        Status::NeedsReview => finding.or_else(|| run.stop_message.clone()).into_iter().collect(),
        Status::Failed | Status::Error => run.stop_message.iter().cloned().chain(finding).collect(),
        _ => Vec::new(),
    };
    let notes = notes.iter().map(|note| format!("  {}", one_line(note, 160)));
    let head = format!("{}  {}", one_line(&run.run_id, 12), one_line(title, 80));
    Vec::from_iter([head].into_iter().chain(notes)).join("\n")
}

/// Whether an agent made the change, in this run or in one that it judges again.
pub(crate) fn is_agents_work(run: &RunResult) -> bool {
    run.has_agent || run.recheck.iter().any(|it| it.had_agent)
}

/// Whether the change has reached the repository, a branch or a forge.
pub(crate) fn has_landed(run: &RunResult) -> bool {
    let delivery = run.actions.iter().rfind(|action| action.is_delivery);
    run.applied || delivery.is_some_and(|it| it.outcome == Some(ActionOutcome::Done))
}

pub(crate) fn is_ready_to_apply(run: &RunResult) -> bool {
    run.status.may_land()
        && is_agents_work(run)
        && !run.changed_files.is_empty()
        && !has_landed(run)
}

/// One `apply` for each repository, and the next command for the first run of each other kind.
pub(crate) fn next_steps(runs: &[&RunResult]) -> Vec<String> {
    let mut ready = BTreeMap::<&Path, Vec<&str>>::new();
    for run in runs.iter().filter(|run| is_ready_to_apply(run)) {
        ready.entry(run.repo.as_path()).or_default().push(run.run_id.as_str());
    }
    let applies = ready.into_iter().map(|(repo, ids)| {
        let clone = if GitAddress::is_meant(repo) { " -C YOUR_CLONE" } else { "" };
        format!("donegate apply {}{clone}", ids.join(" "))
    });
    let first = |status: Status, command: &str| {
        let run = runs.iter().find(|run| run.status == status)?;
        // A request is decided on its whole preview, which these lines do not show.
        Some(match run.waiting_on.is_empty() {
            true => format!("donegate {command} {}", run.run_id),
            false => "donegate approvals".to_owned(),
        })
    };
    let others = [
        first(Status::Waiting, "resume"),
        first(Status::NeedsReview, "show"),
        first(Status::Failed, "show"),
        first(Status::Running, "watch"),
    ];
    applies.chain(others.into_iter().flatten()).collect()
}
