//! The outline of a Rust file: its items, and which of them exist only for tests.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::imports::{self, Import};
use crate::files::{parse, pattern};

/// Items nested deeper are left as they are, so that no file can exhaust the stack.
const MAX_DEPTH: usize = 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    #[default]
    Module,
    Use,
    /// An `impl` block. Its name is its heading.
    Impl,
    /// A call of a macro.
    Call,
    /// `#![…]`
    InnerAttribute,
    /// Anything that defines a name.
    Definition,
}

#[derive(Debug, Default)]
pub(super) struct Item {
    pub kind: Kind,
    pub name: String,
    /// The item with its attributes and doc comments.
    pub range: Range<usize>,
    /// Where the item proper starts.
    pub start: usize,
    /// Between the braces of a module, a trait or an `impl`.
    pub body: Option<Range<usize>>,
    /// Its attributes, without `#[`, `]` and white space.
    pub attributes: Vec<String>,
    /// Its doc comments, those inside a module included.
    pub docs: Vec<Range<usize>>,
    /// A test, or a macro call that makes some.
    pub is_test: bool,
    /// Compiled only for tests.
    pub for_tests: bool,
    pub imports: Vec<Import>,
    pub children: Vec<Item>,
}

/// A file, as a module without a name.
#[derive(Debug, Default)]
pub(super) struct Outline {
    pub text: String,
    pub root: Item,
}

impl Outline {
    pub(super) fn new(text: String) -> Self {
        let mut root = Item { range: 0..text.len(), body: Some(0..text.len()), ..Item::default() };
        if let Some(tree) = parse(tree_sitter_rust::LANGUAGE, &text) {
            root.fill(tree.root_node(), &text, 0);
        }
        Self { text, root }
    }

    pub(super) fn of(&self, item: &Item) -> &str {
        &self.text[item.range.clone()]
    }
}

impl Item {
    /// Every item below this one, with the names of the items between them. Goes into an item
    /// only if `enter` says so.
    pub(super) fn descendants(&self, enter: fn(&Item) -> bool) -> Vec<(Vec<&str>, &Item)> {
        let mut found = Vec::new();
        for child in &self.children {
            found.push((Vec::new(), child));
            if enter(child) {
                for (mut scope, item) in child.descendants(enter) {
                    scope.insert(0, child.name.as_str());
                    found.push((scope, item));
                }
            }
        }
        found
    }

    /// The outermost items below this one that exist only for tests.
    pub(super) fn test_items(&self) -> Vec<(Vec<&str>, &Item)> {
        let mut items = self.descendants(|item| !item.for_tests);
        items.retain(|(_, item)| item.for_tests);
        items
    }

    /// The module or `impl` block at this path below.
    pub(super) fn scope(&self, path: &[&str]) -> Option<&Item> {
        path.iter().try_fold(self, |scope, name| {
            scope.children.iter().find(|item| item.body.is_some() && item.name == *name)
        })
    }

    pub(super) fn holds_tests(&self) -> bool {
        self.is_test || self.children.iter().any(Item::holds_tests)
    }

    /// `mod name;`
    pub(super) fn is_declaration(&self) -> bool {
        self.kind == Kind::Module && self.body.is_none()
    }

    /// The value of `#[path = "…"]`.
    pub(super) fn path(&self) -> Option<&str> {
        self.attributes.iter().find_map(|text| text.strip_prefix("path=\"")?.strip_suffix('"'))
    }

    fn fill(&mut self, body: Node, text: &str, depth: usize) {
        let mut next = Item::default();
        let mut begins = None;
        let mut nodes: Vec<Node> = body.named_children(&mut body.walk()).collect();
        nodes.reverse();
        while let Some(node) = nodes.pop() {
            match node.kind() {
                // Syntax newer than the grammar must not hide the items around it.
                "ERROR" | "expression_statement" => {
                    let inside: Vec<Node> = node.named_children(&mut node.walk()).collect();
                    nodes.extend(inside.into_iter().rev());
                }
                "line_comment" | "block_comment" => {
                    if node.child_by_field_name("inner").is_some() {
                        self.docs.push(node.byte_range());
                    } else if node.child_by_field_name("outer").is_some() {
                        begins.get_or_insert(node.start_byte());
                        next.docs.push(node.byte_range());
                    }
                }
                "attribute_item" => {
                    begins.get_or_insert(node.start_byte());
                    next.attributes.push(attribute(node, text));
                }
                "empty_statement" => {
                    if let Some(call) = self.children.last_mut().filter(|i| i.kind == Kind::Call) {
                        call.range.end = node.end_byte();
                    }
                }
                _ => {
                    let mut item = std::mem::take(&mut next);
                    item.start = node.start_byte();
                    item.range = begins.take().unwrap_or(item.start)..node.end_byte();
                    item.describe(node, text, depth);
                    self.for_tests |= item.kind == Kind::InnerAttribute && needs_test(&item.name);
                    self.children.push(item);
                }
            }
        }
        self.mark_test_macros(text);
    }

    fn describe(&mut self, node: Node, text: &str, depth: usize) {
        let field = |name| node.child_by_field_name(name);
        let words =
            |range: Range<usize>| text[range].split_whitespace().collect::<Vec<_>>().join(" ");
        let named = |name| field(name).map(|name| words(name.byte_range())).unwrap_or_default();
        (self.kind, self.name) = match node.kind() {
            "mod_item" => (Kind::Module, named("name")),
            "use_declaration" => (Kind::Use, named("argument")),
            "macro_invocation" => (Kind::Call, named("macro")),
            "inner_attribute_item" => (Kind::InnerAttribute, attribute(node, text)),
            "impl_item" => {
                let end = field("body").map_or(node.end_byte(), |body| body.start_byte());
                (Kind::Impl, words(node.start_byte()..end))
            }
            _ => (Kind::Definition, named("name")),
        };
        if let Some(tree) = field("argument").filter(|_| self.kind == Kind::Use) {
            self.imports = imports::flatten(tree, text, &text[self.range.start..tree.start_byte()]);
        }
        self.is_test = match node.kind() {
            "function_item" => self.attributes.iter().any(|text| marks_test(text)),
            "macro_invocation" => makes_tests(&text[node.byte_range()]),
            _ => false,
        };
        self.for_tests = self.is_test || self.attributes.iter().any(|text| needs_test(text));
        if let Some(body) = field("body").filter(|body| body.kind() == "declaration_list") {
            let inside = &text[body.byte_range()];
            if depth < MAX_DEPTH
                && inside.len() > 1
                && inside.starts_with('{')
                && inside.ends_with('}')
            {
                self.body = Some(body.start_byte() + 1..body.end_byte() - 1);
                self.fill(body, text, depth + 1);
            }
        }
    }

    /// A private macro that makes tests is on the test side, and so is each call of it.
    fn mark_test_macros(&mut self, text: &str) {
        let mut makers = Vec::new();
        for item in &mut self.children {
            let proper = &text[item.start..item.range.end];
            let exported = item.attributes.iter().any(|text| text.starts_with("macro_export"));
            if proper.starts_with("macro_rules!") && makes_tests(proper) && !exported {
                item.for_tests = true;
                makers.push(item.name.clone());
            } else if item.kind == Kind::Call && makers.contains(&item.name) {
                (item.is_test, item.for_tests) = (true, true);
            }
        }
    }
}

fn attribute(node: Node, text: &str) -> String {
    let inside = node.named_children(&mut node.walk()).find(|child| child.kind() == "attribute");
    let inside = inside.map_or("", |inside| &text[inside.byte_range()]);
    // White space is removed only outside strings.
    let parts = inside.split('"').enumerate();
    let parts = parts.map(|(n, part)| match n % 2 {
        0 => part.split_whitespace().collect(),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<String>>().join("\"")
}

fn marks_test(attribute: &str) -> bool {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(::)?(\w+::)*(\w+_test|test|test_case|rstest|proptest|quickcheck|bench)";
        pattern(&format!(r"^({name}(\(|$)|cfg_attr\(.+,{name}(\([^()]*\))?,?\)$)"))
    });
    MARK.is_match(attribute)
}

/// A macro that also has a `cfg(test)` in it wraps source too.
fn makes_tests(text: &str) -> bool {
    text.contains("#[test]") && !text.contains("cfg(test)")
}

fn needs_test(attribute: &str) -> bool {
    let condition = attribute.strip_prefix("cfg(").and_then(|rest| rest.strip_suffix(')'));
    condition.is_some_and(|condition| implies_test(condition, 0))
}

fn implies_test(condition: &str, depth: usize) -> bool {
    let Some((operator, rest)) = condition.split_once('(').filter(|_| depth < MAX_DEPTH) else {
        return condition == "test";
    };
    let mut open = 0_i32;
    let operands = rest.strip_suffix(')').unwrap_or(rest).split(|c| {
        open += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && open == 0
    });
    let operands = operands.filter(|operand| !operand.is_empty());
    let implied: Vec<bool> = operands.map(|operand| implies_test(operand, depth + 1)).collect();
    match operator {
        "all" => implied.contains(&true),
        "any" => implied.contains(&true) && !implied.contains(&false),
        _ => false,
    }
}

/// Replacements in a text. One that overlaps an earlier one is dropped.
pub(super) fn edited(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in edits {
        if range.start >= done {
            result.extend([&text[done..range.start], &new]);
            done = range.end;
        }
    }
    result + &text[done..]
}
