//! Tests inside a source file: examples in docstrings, and test functions and classes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use tree_sitter::Node;

use super::indents::is_safe_to_parse;
use crate::files::parse;
use crate::runner::{Direction, Graft, Side};

/// The file of `source`, with the tests that `tests` has in it.
pub(super) fn graft(path: &Path, graft: &Graft) -> Side {
    let Some(source) = graft.source.read(path) else { return Side::Source };
    let tests = graft.tests.read(path).unwrap_or_default();
    // A file that cannot be parsed may hide tests.
    let (Some(own), Some(wanted)) = (Pieces::of(&source), Pieces::of(&tests)) else {
        return Side::Tests;
    };
    let mut edits: Vec<(Range<usize>, Vec<u8>)> = Vec::new();
    let mut tail = Vec::new();
    for (name, range) in &own.tests {
        edits.push((
            range.clone(),
            wanted.tests.get(name).map_or(&[][..], |it| &tests[it.clone()]).into(),
        ));
    }
    for (name, doc) in &own.docs {
        let theirs = wanted.docs.get(name).map(|it| tests[it.range.clone()].to_vec());
        let theirs = theirs.or_else(|| moved_doc(name, path, graft)).unwrap_or_default();
        if !has_examples(&theirs) && !has_examples(&source[doc.range.clone()]) {
            continue;
        }
        let text = match (theirs.is_empty(), doc.range.is_empty()) {
            (true, _) => b"''".to_vec(),
            (false, true) => [&theirs, doc.separator.as_bytes()].concat(),
            (false, false) => theirs,
        };
        edits.push((doc.range.clone(), text));
    }
    for (_, range) in wanted.tests.iter().filter(|(name, _)| !own.tests.contains_key(*name)) {
        tail.extend([b"\n", &tests[range.clone()], b"\n"].concat());
    }
    // The examples of a new function must fail on the old source, where they have no place.
    for (name, doc) in wanted.docs.iter().filter(|_| graft.direction == Direction::NewTests) {
        let text = &tests[doc.range.clone()];
        if !own.docs.contains_key(name) && !name.contains('.') && has_examples(text) {
            tail.extend(
                [
                    format!("\ndef {name}():\n    ").as_bytes(),
                    text,
                    b"\n    raise NotImplementedError\n",
                ]
                .concat(),
            );
        }
    }
    edits.push((own.end..own.end, tail));
    edits.sort_by_key(|(range, _)| std::cmp::Reverse((range.start, range.end)));
    let mut spliced = source;
    for (range, text) in edits {
        spliced.splice(range, text);
    }
    Side::Mixed(spliced)
}

fn has_examples(doc: &[u8]) -> bool {
    doc.contains_str(">>>")
}

/// The docstring of a definition that has come from another file.
fn moved_doc(name: &str, path: &Path, graft: &Graft) -> Option<Vec<u8>> {
    let others = graft.changed.iter().filter(|it| *it != path && graft.suite.files.contains(*it));
    others.into_iter().find_map(|other| {
        let left =
            !Pieces::of(&graft.source.read(other).unwrap_or_default())?.docs.contains_key(name);
        let code = graft.tests.read(other).filter(|_| left)?;
        Some(code[Pieces::of(&code)?.docs.get(name)?.range.clone()].to_vec())
    })
}

#[derive(Default)]
struct Pieces {
    /// The docstrings of the module and of every definition that is no test, by dotted name.
    docs: BTreeMap<String, Doc>,
    tests: BTreeMap<String, Range<usize>>,
    /// Where further tests go: before a closing `if __name__ == "__main__"`.
    end: usize,
}

struct Doc {
    /// Empty, at the start of the body, if there is no docstring.
    range: Range<usize>,
    /// What must follow a docstring that is inserted there.
    separator: String,
}

impl Pieces {
    fn of(code: &[u8]) -> Option<Self> {
        let tree = is_safe_to_parse(code).then(|| parse(tree_sitter_python::LANGUAGE, code))??;
        let mut pieces = Self { end: code.len(), ..Self::default() };
        pieces.add(tree.root_node(), "", code);
        Some(pieces)
    }

    fn add(&mut self, body: Node, name: &str, code: &[u8]) {
        let statements: Vec<Node> =
            body.named_children(&mut body.walk()).filter(|it| it.kind() != "comment").collect();
        let Some(first) = statements.first() else { return };
        let is_doc = first.kind() == "expression_statement"
            && first.child(0).is_some_and(|it| it.kind() == "string");
        let start = first.start_byte();
        let indent = &code[start.saturating_sub(first.start_position().column)..start];
        let separator =
            if indent.trim().is_empty() { format!("\n{}", indent.as_bstr()) } else { "; ".into() };
        self.docs.insert(
            name.into(),
            Doc { range: start..if is_doc { first.end_byte() } else { start }, separator },
        );
        for statement in &statements {
            let definition = statement.child_by_field_name("definition").unwrap_or(*statement);
            let field = |field| {
                definition.child_by_field_name(field).map(|it| code[it.byte_range()].to_str_lossy())
            };
            if name.is_empty() && field("condition").is_some_and(|it| it.contains("__main__")) {
                self.end = statement.start_byte();
            }
            let (Some(own), Some(inner)) = (field("name"), definition.child_by_field_name("body"))
            else {
                continue;
            };
            let is_case = field("superclasses").is_some_and(|it| it.contains("TestCase"));
            if name.is_empty() && (own.starts_with("test_") || own.starts_with("Test") || is_case) {
                self.tests.insert(own.into(), statement.byte_range());
            } else if name.matches('.').count() < 8 {
                self.add(inner, format!("{name}.{own}").trim_start_matches('.'), code);
            }
        }
    }
}
