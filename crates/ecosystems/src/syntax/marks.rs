//! Source that tells which of its changed lines run. A mark stands before each changed statement,
//! and makes a file with its number the first time that it is reached. So no runner, transpiler or
//! coverage tool has to take part.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use regex::Regex;
use tree_sitter::Node;

use super::blank::WRAPPERS;
use super::{Changed, Code, children, field, is_comment, is_function};
use crate::alteration::Marking;
use crate::files::pattern;

/// How the paths of the marks' files begin. The number follows.
pub const MARK_PATH: &str = "/tmp/donegate-ran-";

/// What stands among statements and does nothing when it is reached, or must stay first.
#[rustfmt::skip]
const DECLARATIONS: [&str; 26] = ["ambient_declaration", "attribute_item", "case_clause",
    "const_declaration", "declare_statement", "ellipsis", "empty_statement", "enum_declaration",
    "explicit_constructor_invocation", "extern_crate_declaration", "function_signature",
    "future_import_statement", "global_statement", "hash_bang_line", "import_statement",
    "inner_attribute_item", "label", "namespace_definition", "nonlocal_statement", "php_tag",
    "rescue", "switch_label", "text", "text_interpolation", "type_alias_statement",
    "uninterpreted"];
/// These only declare a variable, unless they give it a value.
#[rustfmt::skip]
const VARIABLES: [&str; 5] = ["assignment", "let_declaration", "local_variable_declaration",
    "var_declaration", "variable_declarator"];

/// One file with its marks.
#[derive(Debug, Default)]
pub struct Marked {
    pub text: String,
    /// For each mark in turn, the indexes of the added lines that it stands for.
    pub marks: Vec<BTreeSet<usize>>,
    /// The added lines of code that no mark can stand for.
    pub unmarked: BTreeSet<usize>,
}

/// Where a mark could go, and the added lines that would have run if it is reached.
struct Site<'t> {
    node: Node<'t>,
    form: Form,
    rows: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
enum Form {
    Statement,
    Braced,
    Value,
}

impl Changed<'_> {
    /// The new text, with marks whose numbers start at `first`.
    pub fn marked(&self, first: usize) -> Marked {
        let code = self.new.without_comments();
        let has_code = Vec::from_iter(code.lines().map(|it| it.contains(char::is_alphanumeric)));
        let rows = self.added.iter().copied().filter(|row| has_code.get(*row) == Some(&true));
        let rows = BTreeSet::from_iter(rows);
        let Some(marking) = self.new.grammar.marking.filter(|_| !self.new.root().has_error())
        else {
            return Marked { unmarked: rows, ..Marked::default() };
        };
        let names_only = pattern(self.new.grammar.names_only);
        let marker = Marker { code: &self.new, marking, names_only };
        let (sites, unmarked) = marker.sites(&rows);
        let text = marker.text(&sites, first);
        Marked { text, marks: sites.into_iter().map(|it| it.rows).collect(), unmarked }
    }
}

struct Marker<'a> {
    code: &'a Code<'a>,
    marking: &'static Marking,
    names_only: Regex,
}

impl<'a> Marker<'a> {
    /// A line belongs to each statement that starts on it, or has a word of its own on it. The
    /// lines that are closed to marks come second.
    fn sites(&self, rows: &BTreeSet<usize>) -> (Vec<Site<'a>>, BTreeSet<usize>) {
        let (mut sites, mut closed) = (Vec::<Site>::new(), BTreeSet::new());
        let mut pending = vec![(self.code.root(), None, None)];
        while let Some((node, form, mut owner)) = pending.pop() {
            let mut within = rows.range(rows_of(node)).copied().peekable();
            if within.peek().is_none() || node.kind() == "ambient_declaration" {
                continue;
            }
            if (self.marking.is_closed)(node) {
                closed.extend(within);
                continue;
            }
            if is_function(node) || (form.is_some() && self.is_declaration(node)) {
                owner = None;
            } else if let Some(form) = form {
                let start = rows.get(&node.start_position().row).copied();
                owner = Some(sites.len());
                sites.push(Site { node, form, rows: start.into_iter().collect() });
            }
            if let (Some(owner), 0) = (owner, node.named_child_count()) {
                sites[owner].rows.extend(within);
            }
            let inner = children(node).into_iter().rev().filter(|it| !it.is_extra());
            pending.extend(inner.map(|child| (child, self.form(node, child), owner)));
        }
        sites.retain(|it| !it.rows.is_empty());
        (sites, closed)
    }

    /// `None` if `node` runs whenever the statement around it does, or only holds statements.
    fn form(&self, parent: Node, node: Node) -> Option<Form> {
        let Marking { blocks, braced, valued, .. } = self.marking;
        let is_in = |places: &[(&str, &str)]| {
            places.iter().any(|(kind, name)| {
                *kind == parent.kind() && (name.is_empty() || field(parent, &[name]) == Some(node))
            })
        };
        if blocks.contains(&node.kind()) {
            None
        } else if blocks.contains(&parent.kind()) {
            // A `case` has its value beside its statements.
            (field(parent, &["value"]) != Some(node)).then_some(Form::Statement)
        } else if is_in(braced) {
            Some(Form::Braced)
        } else {
            is_in(valued).then_some(Form::Value)
        }
    }

    fn is_declaration(&self, node: Node) -> bool {
        let (grammar, text, mut inner) = (&self.code.grammar, self.code.of(node), node);
        while WRAPPERS.contains(&inner.kind())
            && let Some(last) = children(inner).pop()
        {
            inner = last;
        }
        let kind = inner.kind();
        is_function(inner)
            || (grammar.is_definition)(inner)
            || grammar.scopes.contains(&kind)
            || DECLARATIONS.contains(&kind)
            || (VARIABLES.contains(&kind) && !text.contains('='))
            || self.names_only.is_match(text)
    }

    fn text(&self, sites: &[Site], first: usize) -> String {
        let (text, Marking { head, tail, statement, value, .. }) = (self.code.text, self.marking);
        let fill = |template: &str, number: usize| {
            let numbers = [("{n}", number), ("{first}", first), ("{end}", first + sites.len())];
            let filled = template.replace("{path}", MARK_PATH);
            numbers.iter().fold(filled, |all, (name, it)| all.replace(name, &it.to_string()))
        };
        let top = self.end_of_prologue();
        let head = if top == 0 { head.trim_start() } else { head };
        // At one place, what closes comes first and from the inside out, and then what opens.
        let mut pieces = vec![(top, 0, fill(head, first))];
        for ((number, site), rank) in (first..).zip(sites).zip(1_i64..) {
            let mark = fill(statement, number);
            let (start, end) = (site.node.start_byte(), site.node.end_byte());
            let (start, before, after) = match site.form {
                Form::Braced => (start, format!("{{ {mark} "), "\n}"),
                Form::Value => (start, fill(value.0, number), value.1),
                Form::Statement => {
                    let (start, conditions) = self.attributes(site.node);
                    let lead = text[..start].rsplit('\n').next().unwrap_or_default();
                    let gap = if lead.trim().is_empty() { format!("\n{lead}") } else { " ".into() };
                    (start, format!("{conditions}{mark}{gap}"), "")
                }
            };
            pieces.extend([(start, rank, before), (end, -rank, after.into())]);
        }
        pieces.sort();
        let (mut marked, mut done) = (String::new(), 0);
        for (at, _, piece) in pieces {
            marked.extend([&text[done..at], &piece]);
            done = at;
        }
        format!("{marked}{}{}", &text[done..], fill(tail, first))
    }

    fn end_of_prologue(&self) -> usize {
        let (root, prologue) = (self.code.root(), pattern(self.marking.prologue));
        let is_part = |node: &Node| prologue.is_match(self.code.of(*node));
        let all = Vec::from_iter(root.named_children(&mut root.walk()));
        let leading = all.into_iter().take_while(|it| is_part(it) || is_comment(*it));
        leading.filter(is_part).last().map_or(0, |it| it.end_byte())
    }

    /// Where a statement's attributes start, and those that may leave it out of the build.
    fn attributes(&self, node: Node) -> (usize, String) {
        let earlier = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling);
        let earlier = earlier.filter(|it| !is_comment(*it));
        let own = Vec::from_iter(earlier.take_while(|it| it.kind() == "attribute_item"));
        let conditions =
            own.iter().map(|it| self.code.of(*it)).filter(|it| it.starts_with("#[cfg("));
        (own.last().unwrap_or(&node).start_byte(), conditions.collect())
    }
}

fn rows_of(node: Node) -> RangeInclusive<usize> {
    node.start_position().row..=node.end_position().row
}
