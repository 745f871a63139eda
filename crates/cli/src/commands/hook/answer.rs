//! The answer to a hook event. All the agents read the same three fields.

use donegate_core::text::{clip, inert, one_line};
use donegate_core::verdict::{Finding, FindingKind, Verdict, Verification, count};
use donegate_runtime::session::Outcome;
use serde::Serialize;

const MAX_FINDINGS: usize = 4;
const MAX_LINES: usize = 2;
const SEE_MORE: &str = "`donegate hook show` has the evidence.";
const TRIES_AGAIN: &str = "donegate tries again once a file changes. New settings and dependencies \
    need a new session.";

/// Codex refuses an answer with a field that it does not know.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'static str>,
    /// For the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// For the person.
    #[serde(skip_serializing_if = "Option::is_none")]
    system_message: Option<String>,
}

impl Answer {
    fn telling(message: &str) -> Self {
        Self { system_message: Some(inert(&format!("donegate: {message}"))), ..Self::default() }
    }

    pub(super) fn fault(cause: &str) -> Self {
        Self::telling(&not_judged(cause))
    }

    pub(super) fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Quiet => Self::default(),
            Outcome::SentBack { verification, attempt, attempts } => {
                let why = verification.findings.first().map(Finding::headline).unwrap_or_default();
                let why = one_line(why, 200);
                let reason = format!(
                    "donegate has tested the changes made in this session, and they do not pass. \
                     Mend the cause. If you cannot, or if you believe that a test is wrong, tell \
                     the user so, and do not say that the work is done.\n\n{}",
                    verification.feedback()
                );
                Self {
                    decision: Some("block"),
                    reason: Some(inert(&reason)),
                    ..Self::telling(&format!("attempt {attempt} of {attempts} goes back. {why}"))
                }
            }
            Outcome::Judged(verification) => Self::telling(&account(verification).join("\n")),
            Outcome::StillFails => Self::telling(&format!("this work still fails. {SEE_MORE}")),
            Outcome::StillNotJudged => {
                Self::telling("this work is still not judged. `donegate hook show` says why.")
            }
            Outcome::Off(why) => Self::telling(&format!(
                "nothing in this session is judged, because {}\nOnce that is mended, start a new \
                 session. `donegate init` sets a project up.",
                clip(why, 1000)
            )),
            Outcome::PinnedLate(_) => Self::telling(
                "the work so far was not judged, because this session did not start with the hook \
                 in this project. Changes from now on are. `donegate check --base HEAD` judges \
                 what is uncommitted.",
            ),
        }
    }
}

/// A verdict in a few lines. What is in doubt comes before what was proved.
fn account(verification: &Verification) -> Vec<String> {
    let findings = &verification.findings;
    let mut lines = vec![match verification.verdict {
        Verdict::Pass => "verified.".to_owned(),
        Verdict::Review => format!("{} for you to review.", count(findings.len(), "item")),
        Verdict::Fail => "this work fails, and the agent has no attempt left.".to_owned(),
        Verdict::CouldNotRun => {
            let cause = findings.first().map_or("", |it| it.message.as_str());
            return vec![not_judged(cause), TRIES_AGAIN.to_owned()];
        }
    }];
    for finding in findings.iter().take(MAX_FINDINGS) {
        lines.push(format!("• {}", one_line(finding.headline(), 240)));
        lines.extend(quoted_by(finding).into_iter().map(|it| format!("  {}", one_line(it, 160))));
    }
    if findings.len() > MAX_FINDINGS {
        lines.push(format!("• and {} more", findings.len() - MAX_FINDINGS));
    }
    if let Some(proof) = verification.proof {
        let tests =
            if verification.fixed.is_empty() { &verification.proving } else { &verification.fixed };
        let names = one_line(&tests.lines(3).join(", "), 300);
        lines.push(format!("{proof} {names}").trim_end().to_owned());
    }
    // One proved fix passes the whole session, whatever its later turns add.
    if !verification.untested.is_empty() {
        let places = Vec::from_iter(verification.untested.iter().map(ToString::to_string));
        let places = one_line(&places.join("; "), 200);
        lines.push(format!("No test runs these changed lines: {places}"));
    }
    let old = verification.notes.iter().filter(|it| it.kind == FindingKind::OldFailures);
    lines.extend(old.map(|note| one_line(&note.message, 240)));
    if verification.verdict != Verdict::Pass {
        lines.push(SEE_MORE.to_owned());
    }
    lines
}

/// The first lines before and after an edit, or else the first that the finding quotes.
fn quoted_by(finding: &Finding) -> Vec<&str> {
    let mut quoted = Vec::from_iter(finding.message.lines().skip(1));
    let mut changed = Vec::new();
    for sign in ["- ", "+ "] {
        changed.extend(quoted.iter().copied().filter(|it| it.starts_with(sign)).take(MAX_LINES));
    }
    quoted.retain(|it| !it.trim().is_empty());
    quoted.truncate(MAX_LINES);
    if changed.is_empty() { quoted } else { changed }
}

fn not_judged(cause: &str) -> String {
    format!("this work was not judged, because {}", clip(cause, 1000))
}
