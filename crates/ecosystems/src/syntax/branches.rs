//! The places where source picks an outcome by a key: conditions, the arms of a match, and the rows
//! of a table.

use tree_sitter::Node;

use super::{Code, children};

#[rustfmt::skip]
const CONDITIONS: [&str; 12] = ["if_statement", "if_expression", "elif_clause", "else_if_clause",
    "if", "elsif", "unless", "if_modifier", "unless_modifier", "conditional",
    "conditional_expression", "ternary_expression"];
#[rustfmt::skip]
const ARMS: [&str; 14] = ["case_clause", "switch_case", "match_arm", "expression_case",
    "switch_block_statement_group", "switch_rule", "when_entry", "when", "in_clause",
    "case_statement", "match_conditional_expression", "switch_section", "switch_expression_arm",
    "case_item"];
const ROWS: [&str; 4] = ["pair", "keyed_element", "array_element_initializer", "infix_expression"];
const SEQUENCES: [&str; 5] = ["tuple", "list", "array", "tuple_expression", "array_expression"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Condition,
    Arm,
    Row,
}

pub(super) struct Branch<'t> {
    pub node: Node<'t>,
    pub form: Form,
    pub row: usize,
    pub key: &'t str,
    pub outcome: &'t str,
    /// What happens if a condition does not hold.
    pub otherwise: &'t str,
}

impl<'t> Branch<'t> {
    pub(super) fn at(code: &Code<'t>, node: Node<'t>) -> Option<Self> {
        let kind = node.kind();
        let is_among = |kinds: &[&str]| kinds.contains(&kind);
        if ![&CONDITIONS[..], &ARMS, &ROWS, &SEQUENCES].into_iter().any(is_among) {
            return None;
        }
        let mut parts = children(node);
        let span =
            |nodes: &[Node]| code.text.get(nodes.first()?.start_byte()..nodes.last()?.end_byte());
        let (first, row) = (*parts.first()?, node.start_position().row);
        let mut branch = Self { node, form: Form::Row, row, key: "", outcome: "", otherwise: "" };
        if is_among(&CONDITIONS) {
            // Python has no field for the condition of an expression, nor a shell for that of `elif`.
            let unnamed = || parts.get(usize::from(kind == "conditional_expression")).copied();
            let key = node.child_by_field_name("condition").or_else(unnamed)?;
            parts.retain(|it| *it != key && Some(*it) != node.child_by_field_name("initializer"));
            let next = parts.get(1).copied().or_else(|| node.next_named_sibling());
            let mut outcomes =
                [parts.first().copied(), next].map(|it| it.map_or("", |it| code.of(it)));
            if kind.starts_with("unless") {
                outcomes.reverse();
            }
            [branch.outcome, branch.otherwise] = outcomes;
            (branch.form, branch.key) = (Form::Condition, code.of(key));
            branch.row = key.start_position().row;
        } else if is_among(&ARMS) {
            (branch.form, branch.key, branch.outcome) =
                (Form::Arm, code.of(first), span(&parts[1..])?);
        } else {
            let (last, keys) = parts.split_last()?;
            (branch.key, branch.outcome) = (span(keys)?, code.of(*last));
            if branch.key.starts_with('[') && code.of(node).contains("] && ") {
                // A shell's `[ … ] && …`.
                branch.form = Form::Condition;
            } else if is_among(&SEQUENCES) && first.kind() == last.kind() {
                return None;
            }
        }
        Some(branch)
    }
}
