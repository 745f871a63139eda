//! The title, commit message and description of a delivery. A forge acts on text: it notifies
//! whoever is mentioned, closes issues, skips pipelines and runs quick actions. Text from a goal,
//! an agent or a repository must trigger none of that.

use std::sync::LazyLock;

use donegate_core::agent::Review;
use donegate_core::run::{Recheck, RunResult};
use donegate_core::settings::Settings;
use donegate_core::text::{clip, one_line};
use donegate_core::verdict::{Finding, Verdict, Verification, code_block, count};
use regex::Regex;

const TITLE_WIDTH: usize = 72;
/// The limit for each of a description's four large parts. GitHub takes 65,536 characters in all.
const MAX_PART_BYTES: usize = 14_000;
const MAX_SUMMARY_LINES: usize = 20;

static CLOSING_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    let keyword =
        r"clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?";
    let reference = r"[\w./-]*#\d|g[hl]-\d|\[issue:|<?https?://";
    Regex::new(&format!(r"(?i)\b((?:{keyword}):?\s*(?:issues?\s+)?)({reference})"))
        .expect("it is valid")
});
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(^|[^\w@])@\b").expect("it is valid"));

/// Disables closing keywords and quick actions, which a forge finds even inside a code block. A
/// squash merge also turns a description into a commit message, which has no code blocks.
fn defuse(text: &str) -> String {
    let text = CLOSING_KEYWORD.replace_all(text, "$1(ref) $2");
    text.replace("\n/", "\n /")
}

/// `deliver.title` as the user wrote it, or else the goal's first line.
pub(super) fn title(settings: &Settings) -> String {
    if let Some(title) = settings.deliver.title.as_ref().filter(|title| !title.trim().is_empty()) {
        return one_line(title, 240);
    }
    let line = settings.goal.lines().map(|line| line.trim_start_matches(['#', ' ']).trim());
    let line =
        line.into_iter().find(|line| !line.is_empty()).unwrap_or("Change judged by donegate");
    let line = one_line(&plain(&one_line(line, 4 * TITLE_WIDTH)), TITLE_WIDTH);
    line.strip_suffix('.').unwrap_or(&line).into()
}

/// Text for a place that has no code blocks. Square brackets hold directives such as `[skip ci]`.
fn plain(text: &str) -> String {
    let text = defuse(text).replace('[', "(").replace(']', ")").replace("***", "* * *");
    MENTION.replace_all(&text, "$1@ ").into()
}

fn went_to_review(run: &RunResult) -> bool {
    run.final_verification.as_ref().is_some_and(|it| it.verdict == Verdict::Review)
}

pub(super) fn is_unreviewed(run: &RunResult) -> bool {
    went_to_review(run) && run.acceptance.is_none()
}

/// It is the same before and after an acceptance, so that a draft and a later push have one commit.
pub(super) fn commit_message(title: &str, run: &RunResult) -> String {
    let mut message = format!("{title}\n\n");
    if let Some(summary) = &run.summary {
        // A command agent's summary is its output, whose end says the most.
        let lines = Vec::from_iter(summary.lines().map(|line| one_line(line, 400)));
        let lines = plain(&lines[lines.len().saturating_sub(MAX_SUMMARY_LINES)..].join("\n"));
        // Quoted, so that no line can pass for a trailer.
        let quoted = lines.lines().map(|line| format!("> {line}").trim_end().to_owned() + "\n");
        message += &format!("The agent's summary, unverified:\n{}\n", quoted.collect::<String>());
    }
    let verdict = if went_to_review(run) { "Donegate-Verdict: review\n" } else { "" };
    message + &format!("{verdict}Donegate-Run: {}\n", run.run_id)
}

/// The marker by which a merge request is found again.
pub(super) fn mark(key: &str) -> String {
    format!("<!-- {key} -->")
}

/// What the marks of all of one run's deliveries start with.
pub(super) fn start_of_mark(key: &str) -> String {
    format!("<!-- {}", key.trim_end_matches(|c: char| c.is_ascii_digit()))
}

pub(super) fn description(settings: &Settings, run: &RunResult, commit: &str, key: &str) -> String {
    let criteria = settings.criteria.iter().map(|criterion| format!("\n- {criterion}"));
    let goal = format!("{}{}", settings.goal.trim(), criteria.collect::<String>());
    let section = |title: &str, text: &str| format!("## {title}\n\n{}", quoted(text));
    let rechecked = run.recheck.as_ref().map(Recheck::account);
    let parts = [
        items(run),
        Some(section("Goal", &goal)),
        run.summary.as_ref().map(|it| section("The agent's summary, unverified", &clip(it, 2000))),
        rechecked.map(|it| section("Rechecked", &clip(&it.join("\n"), 1000))),
        run.final_verification.as_ref().map(evidence),
        Some(format!("## Review\n\n{}", review(run.review.as_ref()))),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    let closes = settings.deliver.closes.as_ref();
    let closes = closes.map(|issue| format!("Closes {}\n\n", one_line(issue, 500)));
    format!(
        "{}\n{}{}\nThe evidence is about commit {commit}, and about no later one. It comes from donegate run `{}`.\n",
        mark(key),
        closes.unwrap_or_default(),
        parts.join("\n"),
        run.run_id
    )
}

/// The review items. Where their lines do not fit, each keeps its first.
fn items(run: &RunResult) -> Option<String> {
    let items = &run.final_verification.as_ref().filter(|_| went_to_review(run))?.findings;
    let whole = Vec::from_iter(items.iter().map(|it| it.message.as_str())).join("\n\n");
    let brief = Vec::from_iter(items.iter().map(Finding::headline)).join("\n");
    let (shown, rest) = match whole.len() < MAX_PART_BYTES * 3 / 4 {
        true => (whole, String::new()),
        false => (brief, format!("`donegate show {}` has them all in full.\n\n", run.run_id)),
    };
    let number = count(items.len(), "item");
    Some(match &run.acceptance {
        None => format!("## {number} to review\n\n{rest}{}", quoted(&shown)),
        Some(it) => {
            let text = format!("Accepted by {}\n\n{shown}", one_line(&it.by, 200));
            format!("## {number} accepted, and not verified\n\n{rest}{}", quoted(&text))
        }
    })
}

fn quoted(text: &str) -> String {
    // Spelling out control characters and lengthening the fence can both make it grow.
    let sizes = std::iter::successors(Some(MAX_PART_BYTES), |size| Some(size * 3 / 4));
    let mut blocks =
        sizes.map(|size| defuse(&code_block(&clip(&text.replace("\r\n", "\n"), size))));
    blocks.find(|block| block.len() <= MAX_PART_BYTES).unwrap_or_default()
}

fn evidence(verification: &Verification) -> String {
    // The findings are at the top.
    let verification = Verification { findings: Vec::new(), ..verification.clone() };
    match defuse(&verification.markdown()) {
        whole if whole.len() <= MAX_PART_BYTES => whole,
        _ => format!("## Evidence\n\n{}", quoted(&verification.account().join("\n"))),
    }
}

fn review(review: Option<&Review>) -> String {
    let Some(review) = review else { return "No reviewer read this change.\n".into() };
    let seen = if review.saw_whole_diff { "the change" } else { "only a part of the change" };
    let remarks = review.findings.iter().map(|finding| format!("\n- {}", finding.message));
    let opinion = format!("{}: {}{}", review.model, review.summary, remarks.collect::<String>());
    format!("A model read {seen}, and did not block it.\n\n{}", quoted(&opinion))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_gives_a_forge_no_orders() {
        for (goal, expected) in [
            ("Take the discount off once.\r\nMore.", "Take the discount off once"),
            ("\n# Fixes #12 for @all [skip ci]", "Fixes (ref) #12 for @ all (skip ci)"),
            ("closes: shop/app#3, mail a@b.example", "closes: (ref) shop/app#3, mail a@b.example"),
            ("Resolve\u{a0}issue https://x.example/1", "Resolve issue (ref) https://x.example/1"),
            ("Fix UTF-8 in the prefix #2", "Fix UTF-8 in the prefix #2"),
        ] {
            assert_eq!(title(&Settings { goal: goal.into(), ..Settings::default() }), expected);
        }
    }

    #[test]
    fn quoted_text_stays_in_its_block_and_within_its_size() {
        assert_eq!(
            quoted("/merge\n```\n/close fixes GH-1"),
            "````text\n /merge\n```\n /close fixes (ref) GH-1\n````\n"
        );
        for piece in ["`", "\u{1}", "\n/", "fix#1 ", "数"] {
            let block = quoted(&piece.repeat(70_000));
            assert!((1000..=MAX_PART_BYTES).contains(&block.len()), "{piece:?}: {}", block.len());
        }
    }
}
