//! Functions whose answer no longer depends on their input.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::branches::{Branch, Form};
use super::constants::{ASSIGNMENT, is_assigned, is_constant, operands};
use super::literals::{Literal, masked};
use super::special_cases::{Search, function_around};
use super::{Code, body_of, children, is_function, words};
use crate::files::pattern;

/// A condition that asks only whether one name is zero.
static ZERO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\(?(not |!)?\$?(\w+)(?: (?:===?|!==?|>) 0|\.(?:zero|nonzero|positive)\?)?\)?$")
});

impl Search<'_> {
    /// The line from which this node, if it is a function, gives one answer to every input.
    pub(super) fn fixed_answer(&self, node: Node) -> Option<usize> {
        self.constant_answer(node)
            .or_else(|| self.ignored_input(node))
            .or_else(|| self.discarded_result(node))
    }

    /// Whether a function that used to compute now gives numbers that the tests expect, on both
    /// sides of a branch or for all values of a quantity but zero.
    pub(super) fn replaces_a_formula(&self, branch: &Branch) -> bool {
        let is_expected = |outcome: &str| self.is_expected_number(&self.names.spelled_out(outcome));
        let old = || function_around(branch.node).and_then(|it| self.old_body(it));
        let on_both_sides = is_expected(branch.outcome)
            && is_expected(branch.otherwise)
            && old().is_some_and(has_formula);
        let unless_zero = branch.form == Form::Condition
            && ZERO.captures(branch.key).is_some_and(|asked| {
                let is_zero = asked.get(1).is_some()
                    || [" ==", ".zero"].iter().any(|it| branch.key.contains(it));
                let outcome = if is_zero { branch.otherwise } else { branch.outcome };
                is_expected(outcome)
                    && !is_assigned(outcome)
                    && old()
                        .is_some_and(|it| !it.contains(outcome) && operands(it).contains(&asked[2]))
            });
        (on_both_sides || unless_zero)
            && !ASSIGNMENT.is_match(branch.outcome)
            && !self.file.new.text.lines().nth(branch.row).is_some_and(|it| ASSIGNMENT.is_match(it))
    }

    fn is_expected_number(&self, outcome: &str) -> bool {
        self.answer(outcome).is_some_and(|it| it.iter().all(Literal::is_number))
    }

    /// The line at which a function gives an expected number in place of what it computes.
    fn discarded_result(&self, function: Node) -> Option<usize> {
        let (new, old) = (&self.file.new, &self.file.old);
        let (earlier, result) = result_of(new, function)?;
        if !self.is_expected_number(new.of(result)) {
            return None;
        }
        let former = old.of(result_of(old, self.old_function(function)?)?.1);
        let was_computed = !is_constant(former) && has_formula(self.old_body(function)?);
        // What used to be the last step may only have gained a result after it.
        let is_replaced =
            former.starts_with("return") || earlier.iter().all(|it| new.of(*it) != former);
        (was_computed && is_replaced).then_some(result.start_position().row)
    }

    /// The line at which a function gives an expected value, whatever its input.
    fn constant_answer(&self, function: Node) -> Option<usize> {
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
    fn ignored_input(&self, function: Node) -> Option<usize> {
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

fn has_formula(body: &str) -> bool {
    let body = masked(body);
    [" * ", " / ", " // "].iter().any(|sign| body.contains(sign))
}

/// The first statement of a function that may give its result, and those before it. If it only
/// returns a name that was just assigned, that assignment stands for it.
fn result_of<'t>(code: &Code, function: Node<'t>) -> Option<(Vec<Node<'t>>, Node<'t>)> {
    let is_block = |it: &Node| {
        ["block", "body", "compound_statement", "statement_list"]
            .iter()
            .any(|kind| it.kind().contains(kind))
    };
    let mut statements =
        children(body_of(function).filter(|it| is_function(function) && is_block(it))?);
    while let Some(only) =
        statements.first().copied().filter(|it| statements.len() == 1 && is_block(it))
    {
        statements = children(only);
    }
    if let Some(at) = statements.iter().position(|it| words(code.of(*it)).any(|it| it == "return"))
    {
        statements.truncate(at + 1);
    }
    let result = statements.pop().filter(|it| !is_assigned(code.of(*it)))?;
    let is_returned = |name: &str| words(code.of(result)).filter(|it| *it != "return").eq([name]);
    let assignment = statements
        .last()
        .copied()
        .filter(|it| ASSIGNMENT.captures(code.of(*it)).is_some_and(|it| is_returned(&it[1])));
    Some((statements, assignment.unwrap_or(result)))
}
