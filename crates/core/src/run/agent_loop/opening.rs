//! Filling a thread's first message from the state of the run.

use crate::agent::{Note, Purpose, Role};
use crate::context::{Excerpt, Opening, OpeningBuilder, Piece, PieceKind, Survey};
use crate::run::State;
use crate::settings::Decision;

/// A longer repository map costs more at every step than it saves once.
const MAX_MAP_BYTES: usize = 6000;
const MAX_EXCERPTS_BYTES: usize = 16_000;

impl State {
    pub(crate) fn first_opening(
        &self,
        role: &Role,
        fixed_bytes: usize,
        given: Vec<Piece>,
    ) -> Opening {
        let space = self.message_capacity(role, fixed_bytes);
        let limit = if *role == Role::Reviewer { space / 5 * 4 } else { space / 2 };
        let mut draft = OpeningBuilder::new(limit);
        for piece in given {
            if piece.kind == PieceKind::Diff {
                let heading = Piece::new(piece.kind, piece.source, "# Diff");
                draft.offer_text(heading, &piece.text, usize::MAX);
            } else {
                draft.keep(piece);
            }
        }
        for rules in self.agent.survey.rules.iter().filter(|_| *role != Role::Reviewer) {
            // Rules outlast every compaction, so a file that would crowd out all work is cut here.
            draft.keep_within(rules.clone(), (space / 2).max(1000));
        }
        // Excerpts stand in for reading, and show the base, which a run's first tree may not be.
        let may_read = self.decision_for("read_file").is_none_or(|it| it == Decision::Allow);
        let excerpts = self.agent.survey.excerpts.iter().filter(|excerpt| {
            *role == Role::Main && may_read && !self.files.changed.contains(&excerpt.path)
        });
        self.complete(role, draft, &Vec::from_iter(excerpts))
    }

    /// The bytes available for a thread's messages.
    pub(super) fn message_capacity(&self, role: &Role, fixed_bytes: usize) -> usize {
        self.request_capacity(self.model_for(role, Purpose::Work)).saturating_sub(fixed_bytes)
    }

    /// Adds the material that can be rebuilt from the run's state, the most useful first.
    pub(super) fn complete(
        &self,
        role: &Role,
        mut draft: OpeningBuilder,
        excerpts: &[&Excerpt],
    ) -> Opening {
        if *role == Role::Reviewer {
            return draft.opening;
        }
        if *role == Role::Main {
            let notes: Vec<String> = self.agent.notes.iter().rev().map(Note::to_string).collect();
            let heading = Piece::new(PieceKind::Notes, "the agent", "# Your notes, newest first");
            draft.offer_lines(heading, &notes, draft.space / 2);
            let briefing = String::from_iter(self.harness.baseline.iter().map(|it| it.briefing()));
            draft.offer_text(Piece::baseline_heading(), &briefing, draft.space / 2);
        }
        let Survey { skills, map, files, .. } = &self.agent.survey;
        let heading = Piece::new(PieceKind::Skills, "the skills", "# Skills, for load_skill");
        draft.offer_lines(heading, skills, draft.space / 2);
        draft.offer_excerpts(excerpts, MAX_EXCERPTS_BYTES.min(draft.space / 3 * 2));
        let title = format!("# Files, the most relevant first ({files} in all)");
        let heading = Piece::new(PieceKind::Map, "the repository map", title);
        draft.offer_lines(heading, map, MAX_MAP_BYTES);
        for glob in &self.settings.policy.hidden {
            draft.omit(PieceKind::Map, glob, "hidden by policy".into());
        }
        draft.opening
    }
}
