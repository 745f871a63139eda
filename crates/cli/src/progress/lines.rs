//! The line of progress for each event.

use console::{Style, style};
use donegate_core::agent::{Role, ThreadId};
use donegate_core::run::{Event, Record, State, Worker};
use donegate_core::text::{inert, one_line, without_data_tags};
use donegate_core::verdict::{Verdict, Verification};
use humantime::format_duration;

use crate::render;
use crate::render::counted;

const WIDTH: usize = 240;
/// How many lines of a command agent's output are shown. The log keeps more.
const LAST_LINES: usize = 3;

pub(super) fn of(records: &[Record], state: &State) -> Vec<String> {
    let refused = records.iter().any(|record| matches!(record.event, Event::Refusal { .. }));
    records.iter().flat_map(|record| of_event(&record.event, state, refused)).collect()
}

/// With `refused`, failed tool results are left out, since they would repeat the refusal.
fn of_event(event: &Event, state: &State, refused: bool) -> Vec<String> {
    let plain = |text: String| vec![one_line(&text, WIDTH)];
    let inner = |look: Style, label: &str, text: &str| {
        vec![format!("  {} {}", look.for_stderr().apply_to(inert(label)), one_line(text, WIDTH))]
    };
    // Not clipped, because these messages end with what to do.
    let whole = |look: Style, label: &str, text: &str| {
        vec![format!("  {} {}", look.for_stderr().apply_to(label), inert(text))]
    };
    let (quiet, warning) = (Style::new().dim(), Style::new().yellow());
    match event {
        Event::RunStart { .. } => opening(state, "Run"),
        Event::Resume => opening(state, "Resuming run"),
        Event::Rebase { conflicts } if conflicts.is_empty() => {
            plain("Merged with no conflict".into())
        }
        Event::Rebase { conflicts } => plain(format!("Conflicts in {}", conflicts.join(", "))),
        Event::Baseline { baseline, .. } => {
            let reused = if baseline.reused { " (from an earlier run)" } else { "" };
            // `check` has no agent to advise, but warnings may explain its verdict.
            let advice: Vec<String> = if state.worker == Worker::Nobody {
                baseline.warnings.iter().map(|warning| one_line(warning, 500)).collect()
            } else {
                baseline.advice()
            };
            let first = format!("Before any change: {}{reused}", baseline.summary());
            [first].into_iter().chain(advice).map(|line| inert(&line)).collect()
        }
        Event::AttemptStart { attempt } if state.worker != Worker::Nobody => {
            let heading = format!("Attempt {attempt} of {}", state.attempt_limit());
            vec![style(heading).for_stderr().bold().to_string()]
        }
        Event::ToolCall { call, name, summary, .. } if call.thread == ThreadId::MAIN => {
            inner(Style::new().cyan(), name, summary)
        }
        Event::ToolCall { call, name, summary, .. } => {
            inner(quiet, &format!("  [{}] {name}", call.thread.0), summary)
        }
        Event::Operation { description } => inner(quiet, "agent:", description),
        Event::Claim { summary, exit_code: Some(code) } => {
            let printed: Vec<&str> =
                summary.lines().filter(|line| !line.trim().is_empty()).collect();
            let last = printed[printed.len().saturating_sub(LAST_LINES)..].iter();
            let last = last.flat_map(|line| inner(quiet.clone(), "agent:", line));
            last.chain([format!("  The agent exited with {code}.")]).collect()
        }
        Event::Refusal { reason, .. } => inner(warning, "  refused:", reason),
        Event::ToolResult { output, .. }
            if output.is_error && output.gist.is_some() && !refused =>
        {
            inner(quiet, "  failed:", &without_data_tags(&output.text))
        }
        Event::Connection(connection) if state.is_first(connection) => {
            connection.advice().map_or_else(Vec::new, |it| whole(warning, "network:", &it))
        }
        Event::GatewayRefusal { reason } => whole(warning, "gateway:", reason),
        Event::ModelFault { fault, .. } | Event::GatewayReply { fault: Some(fault), .. } => {
            inner(warning, "model:", &fault.message)
        }
        Event::ModelFallback { from, to, .. } => {
            inner(warning, "model:", &format!("{to} takes over from {from}"))
        }
        Event::Compaction { .. } => inner(quiet, "context:", "compacted to fit the window"),
        Event::Stall { symptom, .. } => inner(warning, "no progress:", symptom),
        Event::BudgetWarning { budget } => {
            inner(warning, "budget:", &format!("{budget} is nearly spent"))
        }
        Event::Message { text, by: None } => inner(quiet, "message:", text),
        Event::Message { text, by: Some(by) } => inner(quiet, "message:", &format!("{by}: {text}")),
        Event::Verification { verification, .. } => verdict(verification),
        Event::ThreadStart { role: Role::Reviewer, .. } => {
            plain("A reviewer reads the change".into())
        }
        Event::Review(review) => {
            let blocking = review.findings.iter().filter(|finding| finding.blocking);
            let blocking =
                blocking.flat_map(|finding| inner(warning.clone(), "blocks:", &finding.message));
            inner(quiet, "review:", &review.summary).into_iter().chain(blocking).collect()
        }
        Event::RequestNotify { error: Some(error), .. } => inner(warning, "notify:", error),
        Event::ActionCommit { approver, .. } => inner(quiet, "  approved by", approver),
        Event::ActionFinish { outcome, detail, .. } => {
            inner(quiet, &format!("  {outcome}:"), detail)
        }
        _ => Vec::new(),
    }
}

fn opening(state: &State, verb: &str) -> Vec<String> {
    let (settings, budget) = (&state.settings, &state.settings.budget);
    let mut lines = vec![format!("{verb} {} on {}", state.id, settings.repo.display())];
    lines.extend(render::release_lines(&state.result()));
    let mut limits =
        vec![counted(budget.attempts, "attempt"), format_duration(budget.time).to_string()];
    let models = settings.models_in_use();
    let priced =
        |name: &&str| settings.models.get(*name).is_some_and(|model| model.price.is_some());
    let (priced, unpriced): (Vec<&str>, Vec<&str>) = models.iter().copied().partition(priced);
    if !models.is_empty() {
        limits.push(counted(budget.steps, "step"));
        limits.extend(budget.token_cap(settings).map(|cap| format!("{cap} tokens")));
    }
    limits.extend((!priced.is_empty()).then(|| format!("${:.2}", budget.cost_cap())));
    if state.worker != Worker::Nobody {
        lines.push(format!("Budget: {}", limits.join(", ")));
    }
    if !unpriced.is_empty() {
        lines.push(format!(
            "Cost is not metered for {}: its price is unknown.",
            unpriced.join(", ")
        ));
    }
    lines.extend(settings.estimated_prices().map(|(name, price)| {
        format!(
            "The price of {name} is an estimate: ${} in and ${} out per million tokens. Set `price` \
             in its [models] table to correct it.",
            price.input, price.output
        )
    }));
    lines.iter().map(|line| inert(line)).collect()
}

fn verdict(verification: &Verification) -> Vec<String> {
    let label = match verification.verdict {
        Verdict::Pass => style("pass").green(),
        Verdict::Review => style("review").yellow(),
        Verdict::Fail => style("fail").red(),
        Verdict::CouldNotRun => style("could not run").red(),
    };
    let tests = if verification.runners.is_empty() {
        String::new()
    } else {
        format!(" ({})", verification.tests)
    };
    let findings =
        verification.remaining().into_iter().map(|it| format!("    {}", one_line(&it, WIDTH)));
    [format!("  Verdict: {}{tests}", label.for_stderr())].into_iter().chain(findings).collect()
}
