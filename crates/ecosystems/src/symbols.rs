//! The names that a source file defines.

use std::collections::HashSet;

use tree_sitter::Node;

use crate::syntax::{Code, grammar_of};

const LONGEST_NAME: usize = 80;

pub fn knows(path: &str) -> bool {
    grammar_of(path.as_ref()).is_some()
}

/// The symbols in the order of the file, as `name` or `Scope.name`. A file with errors gives what can be read.
pub fn defined_in(path: &str, text: &str) -> Vec<String> {
    let Some(code) = Code::parse(path.as_ref(), text) else { return Vec::new() };
    let grammar = code.grammar;
    let (mut symbols, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = vec![(code.root(), None)];
    while let Some((node, mut scope)) = pending.pop() {
        let is_scope = grammar.scopes.contains(&node.kind());
        let defines = (grammar.is_definition)(node);
        if let Some(name) = (is_scope || defines).then(|| name_of(node, text)).flatten() {
            let owner = receiver_of(node, text).or(scope);
            let symbol = owner.map_or_else(|| name.to_owned(), |owner| format!("{owner}.{name}"));
            symbols.extend(seen.insert(symbol.clone()).then_some(symbol));
            scope = Some(name);
        }
        if !defines {
            let first = pending.len();
            pending.extend(node.named_children(&mut node.walk()).map(|child| (child, scope)));
            pending[first..].reverse();
        }
    }
    symbols
}

fn name_of<'a>(node: Node, text: &'a str) -> Option<&'a str> {
    let field = |node: Node<'_>, fields: &[&str]| {
        fields.iter().find_map(|field| Some(node.child_by_field_name(field)?.byte_range()))
    };
    // `module.exports = function total() …` is known by the name on its right.
    let own = node.child_by_field_name("right").and_then(|right| field(right, &["name"]));
    let declared = std::iter::successors(Some(node), |it| it.child_by_field_name("declarator"));
    let own = own.or(declared.skip(1).last().map(|it| it.byte_range()));
    let range = own.or_else(|| field(node, &["name", "left", "key", "property", "type"]))?;
    bare(text.get(range)?)
}

/// The type of a method that is declared with a receiver.
fn receiver_of<'a>(node: Node, text: &'a str) -> Option<&'a str> {
    let receiver = node.child_by_field_name("receiver")?.named_child(0)?;
    bare(text.get(receiver.child_by_field_name("type")?.byte_range())?)
}

/// The last identifier before any type arguments: `Cart` of `&shop::Cart<T>`.
fn bare(written: &str) -> Option<&str> {
    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '#');
    let mut words = written.split(['<', '[']).next()?.split(|c| !is_name(c));
    words.rfind(|word| !word.is_empty()).filter(|name| name.len() <= LONGEST_NAME)
}

#[cfg(test)]
mod tests {
    use super::defined_in;
    use donegate_testkit::damage::nested_python;

    #[test]
    fn each_language_gives_its_definitions_and_no_locals() {
        let cases = [
            (
                "a.py",
                "@x\nclass Cart:\n  def total(s):\n    def local(): 0\ndef 折扣(): 0\n",
                "Cart Cart.total 折扣",
            ),
            (
                "a.rs",
                "struct Cart<T>(T); impl<T> Sum for Cart<T> { fn total() { fn local() {} } }",
                "Cart Cart.total",
            ),
            (
                "a.go",
                "package a\ntype Cart struct{}\nfunc (c *Cart) Total() {}\nfunc New() {}",
                "Cart Cart.Total New",
            ),
            (
                "a.js",
                "class Cart { total() {} }\nconst add = () => {}, n = 1\nexports.pay = function () {}\nmodule.exports = function shop() {}",
                "Cart Cart.total add pay shop",
            ),
            (
                "a.TS",
                "export interface Item {}\nexport type Id = 1\nexport default class Cart { add = () => 1 }",
                "Item Id Cart Cart.add",
            ),
            ("a.tsx", "export function Page() { return <b/> }", "Page"),
            ("broken.py", "def first(): 0\n)))\ndef second(): 0\n", "first second"),
        ];
        for (path, text, symbols) in cases {
            assert_eq!(defined_in(path, text).join(" "), symbols, "{path}");
        }
    }

    #[test]
    fn python_that_would_abort_its_parser_gives_nothing() {
        assert_eq!(defined_in("a.py", &nested_python(100)), ["total"]);
        assert!(defined_in("a.py", &nested_python(600)).is_empty());
    }

    #[test]
    fn deep_nesting_needs_no_deep_stack() {
        let text = format!(
            "const x = {}{}\nfunction after() {{}}",
            "[".repeat(50_000),
            "]".repeat(50_000)
        );
        assert_eq!(defined_in("a.js", &text), ["after"]);
    }
}
