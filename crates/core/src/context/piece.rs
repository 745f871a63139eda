//! The parts that a request is made of.

use serde::{Deserialize, Serialize};

use crate::text::as_data;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    pub kind: PieceKind,
    /// A file, or who said it.
    pub source: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PieceKind {
    System,
    Tools,
    Goal,
    Criteria,
    Rules,
    Skills,
    Map,
    Baseline,
    Diff,
    Plan,
    Notes,
    Summary,
    Feedback,
    Person,
    Notice,
    Restart,
    Reply,
    ToolResult,
}

display_as_serialized!(PieceKind);

impl Piece {
    pub fn new(kind: PieceKind, source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind, source: source.into(), text: text.into() }
    }

    pub fn rules(path: &str, text: &str) -> Self {
        let text = format!("# Rules of the repository, from {path:?}\n{text}");
        Self::new(PieceKind::Rules, path, text)
    }

    pub(crate) fn notice(source: &str, text: &str) -> Self {
        Self::new(PieceKind::Notice, source, format!("[donegate] {text}"))
    }

    pub(crate) fn person(text: &str) -> Self {
        Self::new(PieceKind::Person, "the user", format!("# From the user\n{text}"))
    }

    pub(crate) fn baseline_heading() -> Self {
        Self::new(PieceKind::Baseline, "the baseline", "# The tests before any change")
    }

    /// This piece as a heading, with `data` marked as data below it.
    pub(crate) fn with_data(self, data: &str) -> Self {
        Self { text: format!("{}\n{}", self.text, as_data(data)), ..self }
    }

    pub(crate) fn rule_file(&self) -> Option<String> {
        (self.kind == PieceKind::Rules).then(|| self.source.clone())
    }
}

pub(crate) fn joined(pieces: &[Piece]) -> String {
    pieces.iter().map(|piece| piece.text.as_str()).collect::<Vec<_>>().join("\n\n")
}
