//! The old source with the change's new names, and nothing behind them. A test that passes on it
//! does not depend on what the change does.
//!
//! Whatever is in doubt stays old or is left out, so that a mistake can only make a test fail.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::{Changed, Code, body_of, children, field, is_function, words};
use crate::files::pattern;

const MAX_DEPTH: usize = 16;
/// Nodes that only wrap a definition.
#[rustfmt::skip]
pub(super) const WRAPPERS: [&str; 9] = ["decorated_definition", "export_statement", "expression_statement",
    "lexical_declaration", "variable_declaration", "template_declaration", "type_declaration",
    "const_declaration", "var_declaration"];

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)not.?(yet.)?implemented|unimplemented|^todo[!(]|^(raise|throw|panic)\b.*\btodo\b|UnsupportedOperation|^(return )?(\x22\x22|''|0|\[\]|\{\}|true|false|null|nil|None);?$",
    )
});

/// A statement at the top of a file, a class or a module.
struct Item<'t> {
    /// With the attributes before it.
    range: Range<usize>,
    text: &'t str,
    column: usize,
    definition: Node<'t>,
    name: Option<String>,
}

impl Item<'_> {
    fn key(&self, by_name: bool) -> Option<&str> {
        if by_name { self.name.as_deref() } else { Some(self.text) }
    }
}

impl Changed<'_> {
    /// `None` if either version has a syntax error.
    pub fn blanked(&self) -> Option<String> {
        let (old, new) = (self.old.root(), self.new.root());
        let blanker = Blanker { file: self, names_only: pattern(self.new.grammar.names_only) };
        (!old.has_error() && !new.has_error()).then(|| blanker.scope(Some(old), new, 0) + "\n")
    }
}

struct Blanker<'a> {
    file: &'a Changed<'a>,
    names_only: Regex,
}

impl Blanker<'_> {
    fn scope(&self, old: Option<Node>, new: Node, depth: usize) -> String {
        let Changed { old: before, new: after, .. } = self.file;
        let (olds, news) = (old.map(|it| items(before, it)).unwrap_or_default(), items(after, new));
        let (mut free, mut former) = (BTreeSet::from_iter(0..olds.len()), vec![None; news.len()]);
        for by_name in [false, true] {
            let mut waiting = BTreeMap::<&str, Vec<usize>>::new();
            for (at, old) in olds.iter().enumerate().rev().filter(|it| free.contains(&it.0)) {
                if let Some(key) = old.key(by_name) {
                    waiting.entry(key).or_default().push(at);
                }
            }
            for (item, former) in news.iter().zip(&mut former).filter(|it| it.1.is_none()) {
                *former = item.key(by_name).and_then(|key| waiting.get_mut(key)?.pop());
                if let Some(at) = former {
                    free.remove(at);
                }
            }
        }
        let imports = news.iter().filter(|it| self.names_only.is_match(it.text));
        let imported = BTreeSet::from_iter(imports.flat_map(|it| words(it.text)));
        let is_still_imported = |text: &str| {
            self.names_only.is_match(text) && words(text).all(|it| imported.contains(it))
        };
        free.retain(|at| !is_still_imported(olds[*at].text));

        let (mut text, mut done) = (String::new(), if depth == 0 { 0 } else { new.start_byte() });
        for (item, former) in news.iter().zip(former) {
            text += &after.text[done..item.range.start];
            // What the change removed comes back before the next item that it kept.
            while let Some(gone) =
                free.first().copied().filter(|it| former.is_some_and(|at| *it < at))
            {
                text += &format!("{}\n{}", olds[gone].text, " ".repeat(item.column));
                free.remove(&gone);
            }
            text += &self.item(former.map(|at| &olds[at]), item, depth);
            done = item.range.end;
        }
        if news.is_empty() && after.of(new).starts_with('{') {
            (text, done) = ("{".into(), done + 1);
        }
        text.extend(
            free.iter().map(|at| format!("\n{}{}", " ".repeat(olds[*at].column), olds[*at].text)),
        );
        text + &after.text[done..new.end_byte().max(done)]
    }

    fn item(&self, old: Option<&Item>, new: &Item, depth: usize) -> String {
        let Changed { old: before, new: after, .. } = self.file;
        let grammar = &after.grammar;
        let around = |code: &Code, item: &Item, inner: Node, with: &str| {
            let (start, end) =
                (item.range.start..inner.start_byte(), inner.end_byte()..item.range.end);
            format!("{}{with}{}", &code.text[start], &code.text[end])
        };
        if old.is_some_and(|it| it.text == new.text) || self.names_only.is_match(new.text) {
            return new.text.into();
        }
        let members =
            |item: &Item| grammar.scopes.contains(&item.definition.kind()) && depth < MAX_DEPTH;
        let inside = body_of(new.definition).filter(|_| members(new));
        if let Some(old) = old {
            return match (body_of(old.definition).filter(|_| members(old)), inside) {
                (Some(was), Some(now)) => {
                    around(before, old, was, &self.scope(Some(was), now, depth + 1))
                }
                _ => old.text.into(),
            };
        }
        let value = field(new.definition, &["right", "value"]);
        let function =
            [Some(new.definition), value].into_iter().flatten().find(|it| is_function(*it));
        match (inside, function.and_then(body_of), value) {
            (Some(inside), ..) => around(after, new, inside, &self.scope(None, inside, depth + 1)),
            _ if new.name.is_none() => String::new(),
            (_, Some(body), _) => around(after, new, body, &blank_body(after, body)),
            (_, _, Some(value)) if !grammar.no_value.is_empty() => {
                around(after, new, value, grammar.no_value)
            }
            // Such as a type, a field or a constructor.
            _ if !new.text.contains('=') => new.text.into(),
            _ => String::new(),
        }
    }
}

/// The body stays behind the statement that leaves it, so that all it imports is still used.
fn blank_body(code: &Code, body: Node) -> String {
    let (text, grammar) = (code.of(body), &code.grammar);
    let statements = children(body);
    if matches!(statements[..], [only] if PLACEHOLDER.is_match(code.of(only)) && !code.of(only).contains("if"))
    {
        return text.into();
    }
    let indent = code.text[..body.start_byte()].rsplit('\n').next().unwrap_or_default();
    match (body.kind(), text.strip_prefix('{')) {
        (_, Some(rest)) => format!("{{ {}; {rest}", grammar.leave),
        ("block" | "body_statement", _) if indent.trim().is_empty() => {
            format!("{}\n{indent}{text}", grammar.leave)
        }
        ("block" | "body_statement", _) => format!("{}; {text}", grammar.leave),
        _ => grammar.no_result.into(),
    }
}

fn items<'t>(code: &Code<'t>, scope: Node<'t>) -> Vec<Item<'t>> {
    let (mut items, mut attributes) = (Vec::new(), None);
    for node in children(scope) {
        let first = *attributes.get_or_insert(node);
        if matches!(node.kind(), "attribute_item" | "decorator") {
            continue;
        }
        attributes = None;
        let mut definition = node;
        // Go declares several names in one pair of brackets.
        while WRAPPERS.contains(&definition.kind())
            && !(definition.kind().ends_with("_declaration")
                && definition.named_child_count() > 1
                && code.of(definition).ends_with(')'))
            && let Some(inner) = children(definition).pop()
        {
            definition = inner;
        }
        // An `impl` is known by its trait and type.
        let head = || Some(&code.text[definition.start_byte()..body_of(definition)?.start_byte()]);
        let is_scope = code.grammar.scopes.contains(&definition.kind());
        let constant =
            || {
                Some(code.of(
                    definition.named_child(0).filter(|_| definition.kind() == "const_element")?,
                ))
            };
        let name =
            code.name_of(definition).or_else(|| head().filter(|_| is_scope)).or_else(constant);
        let owner = field(definition, &["receiver"]).filter(|_| is_function(definition));
        let name = name.map(|it| format!("{}{it}", owner.map_or("", |it| code.of(it))));
        let (range, column) = (first.start_byte()..node.end_byte(), first.start_position().column);
        items.push(Item { text: &code.text[range.clone()], range, column, definition, name });
    }
    items
}

pub struct Definition {
    pub row: usize,
    pub text: String,
    pub is_function: bool,
}

impl Code<'_> {
    /// Whether this line only imports or exports names.
    pub fn is_import(&self, line: &str) -> bool {
        pattern(self.grammar.names_only).is_match(line.trim())
    }

    /// The names that these lines define at the top of the file, or in a class or module, each
    /// with its definition.
    pub fn definitions_on(&self, rows: &BTreeSet<usize>) -> BTreeMap<String, Definition> {
        let is_on = |node: Node| {
            rows.range(node.start_position().row..=node.end_position().row).next().is_some()
        };
        let scopes = self.nodes(|it| !is_function(it)).into_iter();
        let scopes =
            scopes.filter(|it| self.grammar.scopes.contains(&it.kind())).filter_map(body_of);
        let all = scopes.chain([self.root()]).flat_map(|it| items(self, it));
        let names = all.filter(|it| {
            is_on(it.definition) && !self.grammar.scopes.contains(&it.definition.kind())
        });
        let entry = |it: Item| {
            let value = field(it.definition, &["right", "value"]);
            let is_function = is_function(it.definition) || value.is_some_and(is_function);
            let (row, text) = (it.definition.start_position().row, it.text.into());
            Some((words(&it.name?).last()?.to_owned(), Definition { row, text, is_function }))
        };
        names.filter_map(entry).collect()
    }
}
