//! How strong the evidence is: which changed lines the tests run, and which wrong edits to those
//! lines they miss. None of it bears on the verdict.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Shortlist, count};
use crate::text::one_line;

/// Some lines of one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileLines {
    pub path: String,
    /// From 1, in order.
    pub lines: Vec<usize>,
}

impl fmt::Display for FileLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.lines.chunk_by(|a, b| a.saturating_add(1) == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            one => one.iter().map(ToString::to_string).collect(),
        });
        let ranges = Shortlist::<String>::new(ranges, 20).lines(20).join(", ");
        write!(f, "{}: {ranges}", one_line(&self.path, 160))
    }
}

/// How many changed lines of source there are of each kind, without comments and declarations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineCounts {
    pub ran: usize,
    pub untested: usize,
    /// It is not known whether a test ran these. A note says why.
    pub unmeasured: usize,
}

impl fmt::Display for LineCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ran, untested, unmeasured } = self;
        let kinds =
            [(ran, "run by the tests"), (untested, "not run"), (unmeasured, "not measured")];
        let parts = kinds.iter().filter(|it| *it.0 > 0).map(|(n, what)| format!("{n} {what}"));
        write!(f, "Changed lines of source: {}.", Vec::from_iter(parts).join(", "))
    }
}

/// A wrong edit to a changed line, with which the tests still pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Survivor {
    pub path: String,
    pub line: usize,
    pub original: String,
    pub replacement: String,
}

impl fmt::Display for Survivor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, line, original, replacement } = self;
        write!(f, "{}:{line}: `{original}` became `{replacement}`", one_line(path, 160))
    }
}

/// What became of the mutants of the changed lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MutantCounts {
    /// Those that the tests ran on.
    pub tried: usize,
    /// Of those, the ones that no test noticed.
    pub survived: usize,
    /// Of those tried, the ones that were stopped for taking too long.
    pub timed_out: usize,
    /// They did not compile or load, and do not count as tried.
    pub unbuilt: usize,
    /// The time ran out before their turn had ended.
    pub left_out: usize,
    /// The project's own tools that proposed mutants.
    pub tools: Vec<String>,
}

impl fmt::Display for MutantCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tried, {} survived", count(self.tried, "mutant"), self.survived)?;
        let others = [
            (self.timed_out, "timed out"),
            (self.unbuilt, "more did not build"),
            (self.left_out, "left out for lack of time"),
        ];
        for (number, what) in others.into_iter().filter(|it| it.0 > 0) {
            write!(f, ", {number} {what}")?;
        }
        f.write_str(".")
    }
}

/// The first items as lines, and a count of the rest.
pub(super) fn first_of(items: &[impl fmt::Display], limit: usize) -> Vec<String> {
    Shortlist::<String>::new(items.iter().map(ToString::to_string), limit).lines(limit)
}
