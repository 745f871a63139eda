//! The parts that a request is made of.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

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

impl std::fmt::Display for PieceKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Piece {
    pub fn new(kind: PieceKind, source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind, source: source.into(), text: text.into() }
    }

    pub fn rules(path: &str, text: &str) -> Self {
        Self::new(
            PieceKind::Rules,
            path,
            format!("# Rules of the repository, from {path:?}\n{text}"),
        )
    }

    pub(crate) fn notice(source: &str, text: &str) -> Self {
        Self::new(PieceKind::Notice, source, format!("[donegate] {text}"))
    }

    pub(crate) fn person(text: &str) -> Self {
        Self::new(PieceKind::Person, "the user", format!("# From the user\n{text}"))
    }

    pub(crate) fn rule_file(&self) -> Option<String> {
        (self.kind == PieceKind::Rules).then(|| self.source.clone())
    }
}

/// Marks text as data. The tag holds a hash of the text, so the text cannot close it.
pub fn as_data(text: &str) -> String {
    let tag = Digest::of(text).short();
    let end = if text.ends_with('\n') { "" } else { "\n" };
    format!("<data-{tag}>\n{text}{end}</data-{tag}>")
}

/// A result as a person wants to read it.
pub fn without_data_tags(text: &str) -> String {
    let is_tag = |line: &str| {
        let rest = line.strip_prefix("<data-").or(line.strip_prefix("</data-"));
        let hash = rest.and_then(|it| it.strip_suffix('>'));
        hash.is_some_and(|it| it.len() == 12 && it.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    text.lines().filter(|line| !is_tag(line)).collect::<Vec<_>>().join("\n")
}

pub(super) fn joined(pieces: &[Piece]) -> String {
    pieces.iter().map(|piece| piece.text.as_str()).collect::<Vec<_>>().join("\n\n")
}
