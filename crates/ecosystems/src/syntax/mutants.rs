//! Small wrong edits to changed lines, which good tests notice.

use tree_sitter::Node;

use super::{Changed, is_comment};
use crate::alteration::Mutant;

/// The kinds of node that hold an operator between two values.
#[rustfmt::skip]
const OPERATIONS: [&str; 11] = ["assignment_expression", "assignment_statement",
    "augmented_assignment", "augmented_assignment_expression", "binary", "binary_expression",
    "binary_operator", "boolean_operator", "comparison_operator", "compound_assignment_expr",
    "operator_assignment"];
/// Each of a pair becomes the other.
#[rustfmt::skip]
const OPERATORS: [(&str, &str); 14] = [("==", "!="), ("===", "!=="), ("<", "<="), (">", ">="),
    ("+", "-"), ("*", "/"), ("//", "*"), ("%", "*"), ("+=", "-="), ("*=", "/="), ("&&", "||"),
    ("and", "or"), ("is", "is not"), ("in", "not in")];
const TRUTHS: [(&str, &str); 2] = [("true", "false"), ("True", "False")];
#[rustfmt::skip]
const INTEGERS: [&str; 6] = ["decimal_integer_literal", "int_literal", "integer",
    "integer_literal", "number", "number_literal"];
/// No test can notice an edit inside these.
#[rustfmt::skip]
const INERT: [&str; 5] = ["attribute_item", "inner_attribute_item", "literal_type", "type",
    "type_annotation"];

impl Changed<'_> {
    /// The built-in mutants of the added lines.
    pub fn mutants(&self) -> Vec<Mutant> {
        let is_added = |node: Node| {
            self.added.range(node.start_position().row..=node.end_position().row).next().is_some()
        };
        let nodes =
            self.new.nodes(|it| is_added(it) && !is_comment(it) && !INERT.contains(&it.kind()));
        let mut mutants = Vec::from_iter(nodes.into_iter().flat_map(|it| self.mutants_of(it)));
        mutants.retain(|it| self.added.contains(&it.row));
        mutants
    }

    fn mutants_of(&self, node: Node) -> Vec<Mutant> {
        let (kind, text) = (node.kind(), self.new.of(node));
        let edit = |node: Node, with: &str| Mutant {
            row: node.start_position().row,
            range: node.byte_range(),
            with: with.into(),
        };
        if OPERATIONS.contains(&kind) {
            let swap = |sign: Node| Some(edit(sign, opposite(&OPERATORS, self.new.of(sign))?));
            let parts = Vec::from_iter(node.children(&mut node.walk()));
            return parts.into_iter().filter(|it| !it.is_named()).filter_map(swap).collect();
        }
        let with = match kind {
            "not_operator" => text.strip_prefix("not").map(|it| it.trim_start().into()),
            "unary" | "unary_expression" | "unary_op_expression" => {
                text.strip_prefix(['!', '-']).map(String::from)
            }
            "true" | "false" | "boolean" | "boolean_literal" => {
                opposite(&TRUTHS, text).map(String::from)
            }
            _ if INTEGERS.contains(&kind) => {
                text.parse::<u32>().ok().map(|it| (u64::from(it) + 1).to_string())
            }
            _ => None,
        };
        with.iter().map(|with| edit(node, with)).collect()
    }
}

fn opposite(pairs: &[(&'static str, &'static str)], text: &str) -> Option<&'static str> {
    let mut both_ways = pairs.iter().flat_map(|(a, b)| [(*a, *b), (*b, *a)]);
    both_ways.find(|(from, _)| *from == text).map(|(_, to)| to)
}
