//! Compaction: when a request outgrows the window, a new opening replaces the oldest turns.

use crate::agent::{Purpose, Role};
use crate::context::{OpeningBuilder, Piece, PieceKind};
use crate::event::Event;
use crate::run::State;
use crate::text::one_line;
use crate::thread::{Thread, Turn};

/// Below this many dropped bytes, a list of calls replaces a paid summary.
const WORTH_A_SUMMARY: usize = 2000;

impl State {
    pub(crate) fn compact_if_full(&self, thread: &Thread) -> Option<Vec<Event>> {
        let space = self.message_capacity(&thread.role, thread.fixed_bytes);
        let full = thread.bytes() > space + thread.fixed_bytes;
        let has_replies = thread.turns.iter().any(|turn| matches!(turn, Turn::Reply { .. }));
        if !(thread.has_overflowed() || full && has_replies) {
            return None;
        }
        let keep_from = cut(&thread.turns, space);
        if thread.turns[..keep_from].iter().map(Turn::bytes).sum::<usize>() < WORTH_A_SUMMARY {
            return Some(vec![self.compaction(thread, keep_from, None)]);
        }
        Some(self.ask_model(thread, Purpose::Summary { keep_from }))
    }

    /// Without a summary from a model, a list of the dropped calls stands in.
    pub(crate) fn compaction(
        &self,
        thread: &Thread,
        keep_from: usize,
        summary: Option<&str>,
    ) -> Event {
        let space = self.message_capacity(&thread.role, thread.fixed_bytes);
        let dropped = &thread.turns[..keep_from];
        let mut draft = OpeningBuilder::new(space / 3);
        for cut_before in thread.opening.left_out.iter().filter(|it| it.kind == PieceKind::Diff) {
            draft.omit(cut_before.kind, &cut_before.source, cut_before.reason.clone());
        }
        for piece in carried_over(thread, keep_from) {
            // A diff was cut to fit the window, which may have turned out smaller since.
            let most = if piece.kind == PieceKind::Diff { space / 5 * 3 } else { usize::MAX };
            draft.keep_within(piece, most);
        }
        if thread.role == Role::Main && !self.agent.plan.is_empty() {
            let steps: Vec<String> = self.agent.plan.iter().map(ToString::to_string).collect();
            let text = format!("# Your plan\n{}", steps.join("\n"));
            draft.keep(Piece::new(PieceKind::Plan, "the agent", text));
        }
        let (source, summary) = match summary.map(str::trim).filter(|text| !text.is_empty()) {
            Some(summary) => ("a model's summary", summary.to_owned()),
            None => ("a list of calls", listed(thread, dropped)),
        };
        let heading = "# Your work so far\nEarlier turns were dropped. Read a file again before you rely on it.";
        draft.offer_text(Piece::new(PieceKind::Summary, source, heading), &summary, space / 6);
        let mut steps = dropped.iter().filter_map(|turn| match turn {
            Turn::Reply { step, .. } => Some(step),
            _ => None,
        });
        if let Some(first) = steps.next() {
            let source = format!("steps up to {}", steps.next_back().unwrap_or(first));
            let reason = "replaced by the summary, to fit the window";
            draft.omit(PieceKind::Reply, &source, reason.into());
        }
        let opening = self.complete(&thread.role, draft, &[]);
        Event::Compaction { thread: thread.id, keep_from, opening }
    }
}

/// The earliest index after the first reply from which the turns fit. A cut is legal only before a
/// reply or at the end: anywhere else it would part a call from its result. The last reply may take
/// more space, since the model has not yet seen its results.
fn cut(turns: &[Turn], space: usize) -> usize {
    let is_reply = |turn: &Turn| matches!(turn, Turn::Reply { .. });
    let first = turns.iter().position(is_reply).unwrap_or(turns.len());
    let (mut place, mut bytes) = (turns.len(), 0);
    for (index, turn) in turns.iter().enumerate().skip(first + 1).rev() {
        bytes += turn.bytes();
        let most = if place == turns.len() { space / 5 * 3 } else { space / 4 };
        if bytes > most {
            break;
        } else if is_reply(turn) {
            place = index;
        }
    }
    place
}

/// The pieces that survive word for word.
fn carried_over(thread: &Thread, keep_from: usize) -> Vec<Piece> {
    use PieceKind::{Criteria, Diff, Feedback, Goal, Person, Rules};
    let (dropped, kept) = thread.turns.split_at(keep_from);
    let old: Vec<&Piece> = thread.opening.pieces.iter().chain(notices(dropped)).collect();
    let superseded = notices(kept).chain(&thread.notices).any(|piece| piece.kind == Feedback);
    let last_feedback =
        old.iter().rposition(|piece| piece.kind == Feedback).filter(|_| !superseded);
    let survives = |(index, piece): &(usize, &Piece)| {
        matches!(piece.kind, Goal | Criteria | Rules | Person | Diff)
            || Some(*index) == last_feedback
    };
    old.iter().copied().enumerate().filter(survives).map(|(_, piece)| piece.clone()).collect()
}

fn notices(turns: &[Turn]) -> impl Iterator<Item = &Piece> {
    turns.iter().flat_map(|turn| match turn {
        Turn::Notices(pieces) => pieces.as_slice(),
        _ => &[],
    })
}

fn listed(thread: &Thread, dropped: &[Turn]) -> String {
    let earlier = thread.opening.pieces.iter().filter(|piece| piece.kind == PieceKind::Summary);
    let mut lines: Vec<String> = earlier.map(|piece| piece.text.clone()).collect();
    for turn in dropped {
        match turn {
            Turn::Reply { reply, .. } => {
                let calls = reply.calls.iter().map(|it| format!("{} {}", it.name, it.arguments));
                lines.extend(calls.map(|call| one_line(&call, 160)));
            }
            Turn::Result { text, is_error: true, .. } => {
                lines.push(format!("  failed: {}", one_line(text, 160)))
            }
            _ => {}
        }
    }
    lines.join("\n")
}
