//! The title, commit message and description of a delivery. A forge acts on text: it notifies
//! whoever is mentioned, closes issues, skips pipelines and runs quick actions. Text from a goal,
//! an agent or a repository must trigger none of that.

use std::sync::LazyLock;

use donegate_core::agent::Review;
use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use donegate_core::text::{clip, one_line};
use donegate_core::verdict::{Verification, code_block};
use regex::Regex;

const TITLE_WIDTH: usize = 72;
/// The limit for each of a description's three parts. GitHub takes 65,536 characters in all.
const MAX_PART_BYTES: usize = 20_000;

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
        line.into_iter().find(|line| !line.is_empty()).unwrap_or("Change verified by donegate");
    // Square brackets hold directives such as `[skip ci]`.
    let line = defuse(&one_line(line, 4 * TITLE_WIDTH)).replace('[', "(").replace(']', ")");
    let line = one_line(&MENTION.replace_all(&line, "$1@ "), TITLE_WIDTH);
    line.strip_suffix('.').unwrap_or(&line).into()
}

pub(super) fn commit_message(title: &str, run: &str) -> String {
    format!("{title}\n\nDonegate-Run: {run}\n")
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
    let parts = [
        format!("## Goal\n\n{}", quoted(&goal)),
        run.final_verification.as_ref().map(evidence).unwrap_or_default(),
        format!("## Review\n\n{}", review(run.review.as_ref())),
    ];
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

fn quoted(text: &str) -> String {
    // Spelling out control characters and lengthening the fence can both make it grow.
    let sizes = std::iter::successors(Some(MAX_PART_BYTES), |size| Some(size * 3 / 4));
    let mut blocks =
        sizes.map(|size| defuse(&code_block(&clip(&text.replace("\r\n", "\n"), size))));
    blocks.find(|block| block.len() <= MAX_PART_BYTES).unwrap_or_default()
}

fn evidence(verification: &Verification) -> String {
    match defuse(&verification.markdown()) {
        whole if whole.len() <= MAX_PART_BYTES => whole,
        _ => format!("## Verified\n\n{}", quoted(&verification.account().join("\n"))),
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
