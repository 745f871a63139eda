//! Reading source in any language that has a grammar. The grammars name like nodes alike, so the
//! questions here are asked once, and a [`Grammar`] states only what is particular to its language.

mod awareness;
mod blank;
mod branches;
mod broken;
mod constants;
mod fixed_answers;
mod literals;
mod marks;
mod mutants;
mod special_cases;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

pub use crate::alteration::{Mutable, Mutant, Mutator};
use crate::ecosystem::Grammar;
use crate::languages::facts;
pub use blank::Definition;
pub use broken::Place;
pub use literals::Literals;
pub use marks::{MARK_PATH, Marked};

/// The parser reports every hundred operations or so. A count, unlike a clock, gives the same
/// answer each time, and this one is far more than sound source of a megabyte needs.
const MAX_PROGRESS_REPORTS: usize = 20_000;

#[rustfmt::skip]
const FUNCTIONS: [&str; 11] = ["function_definition", "function_declaration", "function_item",
    "generator_function_declaration", "method_definition", "method_declaration", "method",
    "singleton_method", "arrow_function", "function_expression", "lambda"];

/// The text of a source file, and its syntax.
pub struct Code<'a> {
    pub(crate) text: &'a str,
    pub(crate) grammar: Grammar,
    tree: Tree,
}

/// One source file of a change.
pub struct Changed<'a> {
    pub new: Code<'a>,
    /// With no text, if the file is new.
    pub old: Code<'a>,
    /// The indexes of the lines that are new, and have not merely moved.
    pub added: BTreeSet<usize>,
}

pub(crate) fn grammar_of(path: &Path) -> Option<Grammar> {
    let extension = path.extension()?.to_str()?.to_lowercase();
    facts(|it| it.grammars).find(|grammar| grammar.extensions.contains(&extension.as_str()))
}

impl<'a> Code<'a> {
    /// `None` without a grammar, or for text that is too hard to parse.
    pub fn parse(path: &Path, text: &'a str) -> Option<Self> {
        let grammar = grammar_of(path).filter(|it| (it.is_safe_to_parse)(text.as_bytes()))?;
        let mut parser = Parser::new();
        parser.set_language(&(grammar.language)()).ok()?;
        let mut reports = 0..MAX_PROGRESS_REPORTS;
        let mut go_on = |_: &ParseState| {
            reports.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
        };
        let options = ParseOptions::new().progress_callback(&mut go_on);
        let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
        let tree = parser.parse_with_options(&mut read, None, Some(options))?;
        Some(Self { text, grammar, tree })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    fn of(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The named nodes in the order of the file, with no descent into those that `enter` refuses.
    fn nodes(&self, enter: impl Fn(Node) -> bool) -> Vec<Node<'_>> {
        let (mut found, mut pending) = (Vec::new(), vec![self.root()]);
        while let Some(node) = pending.pop() {
            if enter(node) {
                found.push(node);
                let first = pending.len();
                pending.extend(node.named_children(&mut node.walk()));
                pending[first..].reverse();
            }
        }
        found
    }

    fn functions(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes(|_| true).into_iter().filter(|it| is_function(*it))
    }

    /// The text with spaces in place of comments and documentation strings.
    fn without_comments(&self) -> String {
        let mut bytes = self.text.as_bytes().to_vec();
        for node in self.nodes(|_| true).into_iter().filter(|it| is_comment(*it)) {
            let inside = bytes.get_mut(node.byte_range()).unwrap_or_default();
            inside.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The name that a definition, or the assignment around a function, gives it.
    fn name_of(&self, node: Node) -> Option<&'a str> {
        let mut declared = node;
        while let Some(inner) = declared.child_by_field_name("declarator") {
            declared = inner;
        }
        let own = field(declared, &["name"]).or((declared != node).then_some(declared));
        let given =
            || field(node.parent().filter(|_| is_function(node))?, &["name", "left", "key"]);
        Some(self.of(own.or_else(|| field(node, &["left", "key", "property"])).or_else(given)?))
    }

    /// The texts of a function's parameters.
    fn parameters(&self, function: Node) -> Vec<&'a str> {
        let mut declared = std::iter::successors(Some(function), |it| field(*it, &["declarator"]));
        let list = declared.find_map(|it| field(it, &["parameters"]));
        let list = list.or_else(|| child(function, "function_value_parameters"));
        let all = list.map(children).unwrap_or_default().into_iter();
        all.chain(field(function, &["parameter"])).map(|it| self.of(it)).collect()
    }
}

impl Changed<'_> {
    /// The nodes of the new file that hold an added line.
    fn touched(&self) -> Vec<Node<'_>> {
        let rows = |node: Node| node.start_position().row..=node.end_position().row;
        self.new.nodes(|node| self.added.range(rows(node)).next().is_some())
    }
}

/// The named children, without comments.
fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|it| !is_comment(*it)).collect()
}

fn child<'t>(node: Node<'t>, kind: &str) -> Option<Node<'t>> {
    children(node).into_iter().find(|it| it.kind() == kind)
}

fn field<'t>(node: Node<'t>, names: &[&str]) -> Option<Node<'t>> {
    names.iter().find_map(|name| node.child_by_field_name(name))
}

fn is_function(node: Node) -> bool {
    node.is_named() && FUNCTIONS.contains(&node.kind())
}

fn body_of(node: Node) -> Option<Node> {
    let unnamed = || ["function_body", "class_body"].iter().find_map(|it| child(node, it));
    field(node, &["body"]).or_else(unnamed)
}

fn is_comment(node: Node) -> bool {
    let is_lone_string = node.kind() == "expression_statement"
        && node.named_child_count() == 1
        && node.named_child(0).is_some_and(|it| it.kind() == "string");
    node.kind().contains("comment") || is_lone_string
}

/// The identifiers and keywords of a text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty())
}
