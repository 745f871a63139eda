//! What a language states so that its source can be altered to measure the tests: marks and mutants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tree_sitter::Node;

/// How to mark one language. In its texts `{n}` is a mark's number, `{path}` is `MARK_PATH`,
/// `{first}` is the number of the file's first mark, and `{end}` is one more than that of its last.
///
/// A mark that cannot make its file should fail, so that its line is not taken for untested.
#[derive(Clone, Copy)]
pub(crate) struct Marking {
    /// A pattern for what must stay at the top of a file.
    pub prologue: &'static str,
    /// What follows that. It also asks linters to pass over the file.
    pub head: &'static str,
    pub tail: &'static str,
    /// The kinds of node whose children are statements.
    pub blocks: &'static [&'static str],
    pub statement: &'static str,
    /// Kinds of node, with the field that may hold one statement without braces. With no field,
    /// any child may be one.
    pub braced: &'static [(&'static str, &'static str)],
    /// The same for an expression that runs apart from the statement around it.
    pub valued: &'static [(&'static str, &'static str)],
    /// What goes before and after such an expression.
    pub value: (&'static str, &'static str),
    /// Whether a node holds code in which no mark can stand.
    pub is_closed: fn(Node) -> bool,
}

#[rustfmt::skip]
impl Marking {
    pub(crate) const EMPTY: Self = Self {
        prologue: "^#!/", head: "", tail: "", blocks: &[], statement: "", braced: &[], valued: &[],
        value: ("", ""), is_closed: |_| false,
    };
}

/// One edit to the text of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mutant {
    /// The index of the line on which it starts.
    pub row: usize,
    pub(crate) range: Range<usize>,
    pub with: String,
}

impl Mutant {
    /// What it replaces in `text`.
    pub fn original<'t>(&self, text: &'t str) -> &'t str {
        text.get(self.range.clone()).unwrap_or_default()
    }

    pub fn applied(&self, text: &str) -> String {
        let (before, after) = (text.get(..self.range.start), text.get(self.range.end..));
        [before.unwrap_or_default(), &self.with, after.unwrap_or_default()].concat()
    }
}

/// A file's text, and the indexes of the lines to mutate, by its path.
pub type Mutable<'a> = BTreeMap<&'a Path, (&'a str, BTreeSet<usize>)>;
/// Takes what a tool printed. `None` if that is no report.
type ReadMutants = fn(&[u8], &Mutable) -> Option<Vec<(PathBuf, Mutant)>>;

/// An ecosystem's own tool for mutation. It only lists mutants: the verifier tries them, so that
/// one test command and one budget hold for all.
#[derive(Clone, Copy)]
pub struct Mutator {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// A shell script that prints the report, or exits with 127 if the project lacks the tool.
    pub script: &'static str,
    /// What the script finds in `DONEGATE_REQUEST`.
    pub request: fn(&Mutable) -> String,
    pub read: ReadMutants,
}
