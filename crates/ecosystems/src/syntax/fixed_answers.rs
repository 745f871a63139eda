//! Functions whose answer no longer depends on their input.

use tree_sitter::Node;

use super::constants::{ASSIGNMENT, is_constant};
use super::special_cases::Search;
use super::{body_of, children, is_function, words};

impl Search<'_> {
    /// The line at which a function gives an expected value, whatever its input.
    pub(super) fn constant_answer(&self, function: Node) -> Option<usize> {
        let (code, mut first) =
            (&self.file.new, body_of(function).filter(|_| is_function(function))?);
        while code.of(first).contains(['\n', '{']) && !first.kind().contains("return") {
            let is_block = ["block", "body", "compound", "statement_list"];
            let inner = children(first).into_iter().next();
            match inner.filter(|_| is_block.iter().any(|it| first.kind().contains(it))) {
                Some(inner) => first = inner,
                None => break,
            }
        }
        let is_last = first.next_named_sibling().is_none_or(|it| code.of(it) == "return");
        let is_result = !ASSIGNMENT.is_match(code.of(first))
            && (is_last || code.of(first).starts_with("return"));
        self.answer(&self.names.spelled_out(code.of(first))).filter(|_| is_result)?;
        let takes_input = code
            .parameters(function)
            .iter()
            .any(|it| !it.contains("self") && !["cls", "void"].contains(it));
        let was_computed = self
            .old_body(function)
            .map(|it| !is_constant(it) && (takes_input || it.contains("$1")));
        was_computed.unwrap_or(takes_input).then_some(first.start_position().row)
    }

    /// The first new line of a function that used to read its parameters, and now reads none.
    pub(super) fn ignored_input(&self, function: Node) -> Option<usize> {
        let code = &self.file.new;
        let body = body_of(function).filter(|_| is_function(function))?;
        let parameters = code.parameters(function);
        let reads = |body: &str| {
            let mut names = parameters.iter().flat_map(|it| words(it));
            names.any(|name| words(body).any(|it| it == name))
        };
        let has_other_input =
            words(code.of(body)).any(|it| matches!(it, "this" | "super" | "arguments"));
        let gives_a_value = code.of(body).contains("return ");
        let rows = body.start_position().row..=body.end_position().row;
        let is_blind = gives_a_value && !has_other_input && !reads(code.of(body));
        (is_blind && reads(self.old_body(function)?))
            .then(|| self.file.added.range(rows).next().copied())?
    }
}
