//! Compiling the first message of a request: what must be there, then the rest by rank.

use serde::{Deserialize, Serialize};

use super::{Piece, PieceKind};
use crate::agent::ToolSpec;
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
    /// The most useful first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpts: Vec<Excerpt>,
}

/// Lines of a file in the base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    pub path: String,
    /// The number of its first line, from 1.
    pub first: usize,
    pub last: usize,
    pub text: String,
    /// Whether it is a failing test.
    pub is_test: bool,
}

impl Excerpt {
    fn piece(&self) -> Piece {
        let (kind, heading) = match self.is_test {
            true => (PieceKind::Baseline, "# A failing test"),
            false => (PieceKind::Map, "# Source that may matter, before any change"),
        };
        let place = format!("{}:{}-{}", self.path, self.first, self.last);
        let data = format!("{place}\n{}", self.text);
        Piece::new(kind, place, heading).with_data(&data)
    }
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

/// Headings and data tags.
const FRAME: usize = 120;

/// Builds an opening within a size limit, and records what does not fit.
pub(crate) struct OpeningBuilder {
    pub(crate) opening: Opening,
    /// The bytes that are left.
    pub(crate) space: usize,
}

impl OpeningBuilder {
    pub(crate) fn new(space: usize) -> Self {
        Self { opening: Opening::default(), space }
    }

    /// Adds the piece verbatim, even if it does not fit.
    pub(crate) fn keep(&mut self, piece: Piece) {
        self.space = self.space.saturating_sub(piece.text.len());
        self.opening.pieces.push(piece);
    }

    /// As `keep`, with its middle cut if it is longer than `most`.
    pub(crate) fn keep_within(&mut self, piece: Piece, most: usize) {
        let text = self.clip(&piece, &piece.text, most);
        self.keep(Piece { text, ..piece });
    }

    fn clip(&mut self, of: &Piece, text: &str, most: usize) -> String {
        if text.len() > most {
            self.omit(of.kind, &of.source, format!("{} bytes did not fit", text.len() - most));
        }
        clip(text, most)
    }

    pub(crate) fn omit(&mut self, kind: PieceKind, source: &str, reason: String) {
        self.opening.left_out.push(Omission { kind, source: source.into(), reason });
    }

    /// Adds `text` as data under `heading`, with its middle cut if it is longer than `most`.
    pub(crate) fn offer_text(&mut self, heading: Piece, text: &str, most: usize) {
        let most = most.min(self.space.saturating_sub(FRAME));
        let clipped = self.clip(&heading, text, most);
        if most > 0 && !text.is_empty() {
            self.keep(heading.with_data(&clipped));
        }
    }

    /// Adds each excerpt that fits whole, within `most` bytes for all.
    pub(crate) fn offer_excerpts(&mut self, excerpts: &[&Excerpt], most: usize) {
        let mut space = most.min(self.space);
        for piece in excerpts.iter().map(|excerpt| excerpt.piece()) {
            if piece.text.len() > space {
                self.omit(piece.kind, &piece.source, "the excerpt did not fit".into());
            } else {
                space -= piece.text.len();
                self.keep(piece);
            }
        }
    }

    /// Adds as many of the first lines as fit.
    pub(crate) fn offer_lines(&mut self, heading: Piece, lines: &[String], most: usize) {
        let mut space = most.min(self.space.saturating_sub(FRAME));
        let fits =
            |line: &&String| space.checked_sub(line.len() + 1).map(|left| space = left).is_some();
        let kept: Vec<&str> = lines.iter().take_while(fits).map(String::as_str).collect();
        if kept.len() < lines.len() {
            let (cut, all) = (lines.len() - kept.len(), lines.len());
            let reason = format!("the last {cut} of {all} lines did not fit");
            self.omit(heading.kind, &heading.source, reason);
        }
        self.offer_text(heading, &kept.join("\n"), most);
    }
}
