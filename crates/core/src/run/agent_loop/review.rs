//! The independent reviewer. It sees a change only after the tests pass, so it can only block.

use crate::agent::{Purpose, Review, ReviewFinding, Role};
use crate::context::{Piece, PieceKind};
use crate::event::Event;
use crate::run::State;
use crate::text::clip;
use crate::thread::Thread;

const MAX_FINDINGS: usize = 20;
const MAX_BYTES: usize = 2000;

impl State {
    pub(crate) fn start_reviewer(&self, diff: &str) -> Event {
        let mut given = self.goal_pieces();
        given.extend(self.verification().map(|verification| {
            let report = clip(&verification.account().join("\n"), 4 * MAX_BYTES);
            Piece::new(PieceKind::Feedback, "the verifier", "# Test report").with_data(&report)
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
        findings.truncate(MAX_FINDINGS);
        findings.iter_mut().for_each(|it| it.message = clip(&it.message, MAX_BYTES));
        let saw_whole_diff = thread.opening.left_out.iter().all(|it| it.kind != PieceKind::Diff);
        let review = Review {
            model: self.model_for(&thread.role, Purpose::Work).into(),
            summary: clip(summary, MAX_BYTES),
            findings,
            saw_whole_diff,
            unchecked: if saw_whole_diff { Vec::new() } else { self.settings.criteria.clone() },
        };
        vec![Event::Review(review), Event::ThreadFinish { thread: thread.id }]
    }
}
