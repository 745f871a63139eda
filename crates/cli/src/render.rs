//! Prints results for a person: a run's verdict, its files, and the next command to type.

use std::time::Duration;

use console::style;
use donegate_control::rollout::{Decision, Ruling};
use donegate_core::run::{
    Acceptance, ActionOutcome, Recheck, RequestKind, RunResult, Status, StopReason, Usage, Waiting,
};
use donegate_core::text::{inert, one_line};
use donegate_core::verdict::FindingKind;
use donegate_workspace::GitAddress;

use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::print;

const MAX_LISTED: usize = 30;

/// Prints the result of a command that drove a run, and gives its exit status.
pub(crate) fn conclude(result: &RunResult, invocation: &Invocation) -> Result<Exit> {
    if result.status == Status::Error {
        print::error(result.stop_message.as_deref().unwrap_or_default());
    }
    if invocation.json {
        print::json(result)?;
        next_steps(result).into_iter().for_each(print::note);
    } else {
        print::line("")?;
        headline(result, result.status != Status::Error)?;
        body(result)?;
    }
    Ok(match result.status {
        Status::Verified => Exit::Done,
        Status::Waiting => Exit::Waiting,
        Status::Error => Exit::CouldNotRun,
        _ => Exit::NoPass,
    })
}

pub(crate) fn headline(result: &RunResult, with_cause: bool) -> Result<()> {
    let label = match result.status {
        Status::Verified => style("Verified").green(),
        Status::NeedsReview => style("Needs review").yellow(),
        Status::Accepted => style("Accepted").green(),
        Status::Waiting => style("Waiting for you").yellow(),
        Status::Running if result.queued => style("Queued").cyan(),
        Status::Running => style("Running").cyan(),
        Status::Interrupted => style("Interrupted").yellow(),
        Status::Cancelled => style("Cancelled").yellow(),
        Status::Error => style("Could not run").red(),
        _ => style("Not verified").red(),
    };
    let attempts = counted(result.attempts, "attempt");
    let figures = [format!("run {}", inert(&result.run_id)), attempts, duration(result.usage.time)];
    let figures: Vec<String> = figures.into_iter().chain(spending(&result.usage)).collect();
    print::styled_line(format_args!("{} · {}", label.bold(), figures.join(" · ")))?;
    if let Some(Acceptance { by, tree, items }) = &result.acceptance {
        let (items, tree) = (counted(items.len() as u32, "item"), tree.get(..12).unwrap_or(tree));
        return print::line(format_args!(
            "{by} accepted {items} on tree {tree}. That is not verified."
        ));
    }
    let told = with_cause && result.status != Status::Verified;
    result.stop_message.iter().chain(&result.advice).filter(|_| told).try_for_each(print::line)
}

/// Names the run's release, and any way in which the run differs from it.
pub(crate) fn release_lines(result: &RunResult) -> Vec<String> {
    let release = result.release.iter().map(|id| format!("Release {id}"));
    let overrides = (!result.release_overrides.is_empty()).then(|| {
        let keys = result.release_overrides.join(", ");
        format!("It overrides the release's {keys}, so it counts toward no gate or canary.")
    });
    let harness = result.release_harness.iter().map(|version| {
        format!("The release was made by another donegate, {version}. Create and gate it again.")
    });
    release.chain(overrides).chain(harness).collect()
}

pub(crate) fn body(result: &RunResult) -> Result<()> {
    let evidence = result.final_verification.iter().flat_map(|verification| verification.account());
    let is_final = result.success || result.status.went_to_review();
    section("Rechecked", result.recheck.iter().flat_map(Recheck::account))?;
    section(if is_final { "Evidence" } else { "Last verdict" }, evidence)?;
    // Each line starts with a bar, so that it cannot pass for donegate's own output.
    let summary = result.summary.iter().flat_map(|it| it.lines()).map(|line| format!("│ {line}"));
    section("The agent's summary, unverified", summary)?;
    section("Review", result.review.iter().map(ToString::to_string))?;
    section("Candidates, the best first", result.candidates.iter().map(ToString::to_string))?;
    section("Where they disagree", result.disagreements.iter().map(ToString::to_string))?;
    files("Changed files", &result.changed_files)?;
    files("Not in the change, because an ignore rule names them", &result.ignored_files)?;
    let actions = result.actions.iter().filter_map(|action| {
        Some(format!("{}: {}. {}", action.name, action.outcome?, one_line(&action.detail, 300)))
    });
    section("Actions", actions)?;
    // Findings are left out here, because the verdict above lists them.
    let found = result.final_verification.as_ref().map(|it| it.remaining()).unwrap_or_default();
    section("Left to do", result.remaining.iter().filter(|item| !found.contains(item)).cloned())?;
    section("Requests", result.waiting_on.iter().flat_map(request_lines))?;
    section("Next", next_steps(result))
}

pub(crate) fn files(title: &str, names: &[String]) -> Result<()> {
    let (listed, rest) = names.split_at(names.len().min(MAX_LISTED));
    let more = (!rest.is_empty()).then(|| format!("and {} more", rest.len()));
    section(title, listed.iter().map(|name| name.replace('\n', "\\n")).chain(more))
}

pub(crate) fn section(title: &str, items: impl IntoIterator<Item = String>) -> Result<()> {
    let items: Vec<String> = items.into_iter().collect();
    if !items.is_empty() {
        print::styled_line(format_args!("\n{}", style(inert(title)).bold()))?;
    }
    items
        .iter()
        .flat_map(|item| item.lines())
        .try_for_each(|line| print::line(format_args!("  {line}")))
}

/// Each line of the preview starts with a bar, so that it cannot pass for donegate's own output.
pub(crate) fn request_lines(request: &Waiting) -> Vec<String> {
    let expiry =
        request.expires_at.map(|at| format!(", until {}", humantime::format_rfc3339_seconds(at)));
    let heading = format!("{} ({}{})", request.id, request.kind, expiry.unwrap_or_default());
    let preview = request.preview.split('\n').map(|line| format!("│ {line}"));
    [heading].into_iter().chain(preview).collect()
}

pub(crate) fn how_to_answer(request: &Waiting) -> String {
    let id = &request.id;
    match request.kind {
        RequestKind::Question => format!("donegate answer {id} \"your answer\""),
        _ => format!("donegate approve {id}    # or: donegate deny {id}"),
    }
}

/// Whether the run could be delivered, but its delivery was denied or failed.
pub(crate) fn is_undelivered(result: &RunResult) -> bool {
    let last = result.actions.last().filter(|action| action.is_delivery);
    (result.success || result.status.went_to_review())
        && last.is_some_and(|action| action.outcome != Some(ActionOutcome::Done))
}

pub(crate) fn next_steps(result: &RunResult) -> Vec<String> {
    let id = &result.run_id;
    let look = (!result.changed_files.is_empty()).then(|| format!("donegate diff {id}"));
    let mut steps: Vec<String> =
        look.into_iter().chain(result.waiting_on.iter().map(how_to_answer)).collect();
    steps.extend(is_undelivered(result).then(|| format!("donegate deliver {id}")));
    let had_agent = result.has_agent || result.recheck.iter().any(|it| it.had_agent);
    if result.status == Status::NeedsReview {
        let tree = result.tree.as_deref().and_then(|it| it.get(..12)).unwrap_or_default();
        steps.push(format!("donegate accept {id} --tree {tree}"));
        let findings = result.final_verification.iter().flat_map(|it| &it.findings);
        let mut unproved = findings.filter(|it| it.kind == FindingKind::NothingProved);
        let may_be_refactoring = unproved.any(|it| it.remedy.is_some());
        steps.extend(may_be_refactoring.then(|| format!("donegate recheck {id} --refactor")));
    }
    let may_need_a_hint = result.stop_reason == Some(StopReason::Attempts);
    steps.extend(may_need_a_hint.then(|| format!("donegate continue {id} \"a hint\"")));
    steps.extend(match (result.status, result.stop_reason) {
        (status, _) if status.may_land() => match had_agent {
            false => Some(format!("donegate export {id} DIR")),
            true if result.changed_files.is_empty() || result.applied => None,
            true if GitAddress::is_meant(&result.repo) => {
                Some(format!("donegate apply {id} -C YOUR_CLONE"))
            }
            true => Some(format!("donegate apply {id}")),
        },
        (Status::Running, _) => Some(format!("donegate cancel {id}")),
        (Status::Error, _) if result.attempts == 0 => None,
        (Status::Waiting | Status::Interrupted | Status::Error, _) => {
            Some(format!("donegate resume {id}"))
        }
        (_, Some(budget)) if budget.is_budget() => {
            let more = if budget == StopReason::Time { "DURATION" } else { "MORE" };
            Some(format!("donegate resume {id} --set budget.{budget}={more}"))
        }
        _ => result.has_agent.then(|| format!("donegate continue {id} \"what to do next\"")),
    });
    steps
}

pub(crate) fn decision(Decision { release, ruling, .. }: &Decision) -> String {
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

/// Steps, tokens and cost, if a model was called.
pub(crate) fn spending(usage: &Usage) -> Vec<String> {
    if usage.steps == 0 {
        return Vec::new();
    }
    let tokens = [
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
    ];
    let tokens = indicatif::HumanCount(tokens.into_iter().fold(0, u64::saturating_add));
    let note = if usage.cost_is_estimate { " (estimate)" } else { "" };
    let cost = usage.cost_usd.map_or("cost not metered".into(), |cost| format!("${cost:.2}{note}"));
    vec![counted(usage.steps, "step"), format!("{tokens} tokens"), cost]
}

pub(crate) fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}
