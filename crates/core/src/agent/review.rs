//! The independent reviewer. It sees a tree only after the tests pass, so it can only block.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Purpose, Role, Thread};
use crate::context::{Piece, PieceKind, as_data};
use crate::run::{Event, State};
use crate::text::clip;
use crate::verdict::{Finding, FindingKind, Verification};

const MOST_FINDINGS: usize = 20;
const MOST_BYTES: usize = 2000;

/// A model's opinion of a change that passed its tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Review {
    pub model: String,
    pub summary: String,
    pub findings: Vec<ReviewFinding>,
    /// False if the diff was too long for the model to see all of it.
    pub saw_whole_diff: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReviewFinding {
    pub message: String,
    pub blocking: bool,
}

impl Review {
    pub(crate) fn weigh_on(&self, verification: &mut Verification) {
        for finding in self.findings.iter().filter(|finding| finding.blocking) {
            let message = format!("The reviewer objects: {}", finding.message);
            verification.block(Finding { kind: FindingKind::Review, message });
        }
    }
}

impl std::fmt::Display for Review {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let part = if self.saw_whole_diff { "" } else { ", which saw only a part of the diff" };
        write!(f, "{}{part}: {}", self.model, self.summary)?;
        self.findings.iter().try_for_each(|finding| {
            write!(f, "\n- {}{}", if finding.blocking { "Blocks: " } else { "" }, finding.message)
        })
    }
}

impl State {
    /// The model that reviews, if a review is wanted.
    pub(crate) fn reviewer(&self) -> Option<&str> {
        self.settings.reviewer()
    }

    pub(crate) fn start_reviewer(&self, diff: &str) -> Event {
        let mut given = self.goal_pieces();
        given.extend(self.verification().map(|verification| {
            let report = as_data(&clip(&verification.account().join("\n"), 4 * MOST_BYTES));
            Piece::new(PieceKind::Feedback, "the verifier", format!("# Test report\n{report}"))
        }));
        given.push(Piece::new(PieceKind::Diff, "the change", diff));
        self.thread_start(Role::Reviewer, given)
    }

    pub(super) fn end_review(
        &self,
        thread: &Thread,
        summary: &str,
        mut findings: Vec<ReviewFinding>,
    ) -> Vec<Event> {
        findings.sort_by_key(|finding| !finding.blocking);
        findings.truncate(MOST_FINDINGS);
        findings
            .iter_mut()
            .for_each(|finding| finding.message = clip(&finding.message, MOST_BYTES));
        let review = Review {
            model: self.model_for(&thread.role, Purpose::Work).into(),
            summary: clip(summary, MOST_BYTES),
            findings,
            saw_whole_diff: thread.opening.left_out.iter().all(|it| it.kind != PieceKind::Diff),
        };
        vec![Event::Review(review), Event::ThreadFinish { thread: thread.id }]
    }
}
