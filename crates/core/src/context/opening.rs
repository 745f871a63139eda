//! Compiling the first message of a request: what must be there, then the rest by rank.

use serde::{Deserialize, Serialize};

use super::{Piece, PieceKind, as_data};
use crate::agent::{Purpose, Role, ToolSpec};
use crate::run::State;
use crate::text::clip;

/// What the harness found in the base, after policy has hidden what it hides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub tools: Vec<ToolSpec>,
    pub rules: Vec<Piece>,
    /// One line a skill.
    pub skills: Vec<String>,
    /// One line a file, the most relevant first.
    pub map: Vec<String>,
    pub files: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub pieces: Vec<Piece>,
    pub left_out: Vec<Omission>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Omission {
    pub kind: PieceKind,
    pub source: String,
    pub reason: String,
}

/// More of a map than this costs more at every step than it saves once.
const MOST_MAP_BYTES: usize = 6000;
/// Headings and data tags.
const FRAME: usize = 120;

/// An opening in the making.
pub(super) struct Draft {
    opening: Opening,
    room: usize,
}

impl Draft {
    pub(super) fn new(room: usize) -> Self {
        Self { opening: Opening::default(), room }
    }

    /// Word for word, whether or not there is room.
    pub(super) fn keep(&mut self, piece: Piece) {
        self.room = self.room.saturating_sub(piece.text.len());
        self.opening.pieces.push(piece);
    }

    /// As `keep`, with its middle cut if it is longer than `most`.
    pub(super) fn keep_within(&mut self, piece: Piece, most: usize) {
        if piece.text.len() > most {
            let reason = format!("{} bytes did not fit", piece.text.len() - most);
            self.omit(piece.kind, &piece.source, reason);
        }
        self.keep(Piece { text: clip(&piece.text, most), ..piece });
    }

    pub(super) fn omit(&mut self, kind: PieceKind, source: &str, reason: String) {
        self.opening.left_out.push(Omission { kind, source: source.into(), reason });
    }

    /// As data under a heading, with its middle cut if it is longer than `most`.
    pub(super) fn offer_text(&mut self, like: Piece, text: &str, most: usize) {
        let most = most.min(self.room.saturating_sub(FRAME));
        if text.len() > most {
            self.omit(like.kind, &like.source, format!("{} bytes did not fit", text.len() - most));
        }
        if most > 0 && !text.is_empty() {
            self.keep(Piece {
                text: format!("{}\n{}", like.text, as_data(&clip(text, most))),
                ..like
            });
        }
    }

    /// As many of the first lines as fit.
    fn offer_lines(&mut self, like: Piece, lines: &[String], most: usize) {
        let mut room = most.min(self.room.saturating_sub(FRAME));
        let fits =
            |line: &&String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
        let kept: Vec<&str> = lines.iter().take_while(fits).map(String::as_str).collect();
        if kept.len() < lines.len() {
            let reason = format!(
                "the last {} of {} lines did not fit",
                lines.len() - kept.len(),
                lines.len()
            );
            self.omit(like.kind, &like.source, reason);
        }
        self.offer_text(like, &kept.join("\n"), most);
    }
}

impl State {
    pub(crate) fn first_opening(
        &self,
        role: &Role,
        fixed_bytes: usize,
        given: Vec<Piece>,
    ) -> Opening {
        let room = self.room_for(role, fixed_bytes);
        let mut draft = Draft::new(if *role == Role::Reviewer { room / 5 * 4 } else { room / 2 });
        for piece in given {
            if piece.kind == PieceKind::Diff {
                let heading = Piece::new(piece.kind, piece.source, "# Diff");
                draft.offer_text(heading, &piece.text, usize::MAX);
            } else {
                draft.keep(piece);
            }
        }
        for rules in self.survey.rules.iter().filter(|_| *role != Role::Reviewer) {
            // Once in, rules are never cut again. Those that would crowd out all work are cut here.
            draft.keep_within(rules.clone(), (room / 2).max(1000));
        }
        self.complete(role, draft)
    }

    /// The space for a thread's messages.
    pub(super) fn room_for(&self, role: &Role, fixed_bytes: usize) -> usize {
        self.request_room(self.model_for(role, Purpose::Work)).saturating_sub(fixed_bytes)
    }

    /// Adds what can be had again from the run's state, the most useful first.
    pub(super) fn complete(&self, role: &Role, mut draft: Draft) -> Opening {
        if *role == Role::Reviewer {
            return draft.opening;
        }
        let like = Piece::new;
        if *role == Role::Main {
            let newest_first: Vec<String> =
                self.notes.iter().rev().map(ToString::to_string).collect();
            let heading =
                like(PieceKind::Notes, "the agent", "# Your notes, newest first".to_owned());
            draft.offer_lines(heading, &newest_first, draft.room / 2);
            let briefing = self.baseline.as_ref().map(|it| it.briefing()).unwrap_or_default();
            let heading = like(
                PieceKind::Baseline,
                "the baseline",
                "# The tests before any change".to_owned(),
            );
            draft.offer_text(heading, &briefing, draft.room / 2);
        }
        let heading = like(PieceKind::Skills, "the skills", "# Skills, for load_skill".to_owned());
        draft.offer_lines(heading, &self.survey.skills, draft.room / 2);
        let heading = format!("# Files, the most relevant first ({} in all)", self.survey.files);
        draft.offer_lines(
            like(PieceKind::Map, "the repository map", heading),
            &self.survey.map,
            MOST_MAP_BYTES,
        );
        for glob in &self.settings.policy.hidden {
            draft.omit(PieceKind::Map, glob, "hidden by policy".into());
        }
        draft.opening
    }
}
