//! Source that changes what tests mean: `if cfg!(test) { return 90; }`, or an `assert_eq!` of its
//! own.
//!
//! The original tests are to judge the code that ships, with the assertions that they were
//! written for. So for them a new condition on `test` is false, and a new macro has another name.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::syntax::Outline;
use crate::files::{parse, pattern};

/// A word in the source, outside the items that exist only for tests.
pub(super) struct Override {
    pub word: Range<usize>,
    /// What to write there so that it has no effect.
    pub replacement: String,
    /// Identifies the word in another version of the file, whatever is edited nearby.
    pub key: (String, String),
}

pub(super) fn of(outline: &Outline) -> Vec<Override> {
    let mut found = conditions(outline);
    found.extend(assertions(outline));
    found
}

fn assertions(outline: &Outline) -> impl Iterator<Item = Override> {
    static MACRO: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^macro_rules\s*!\s*((?:r#)?(?:debug_)?(?:assert(?:_eq|_ne)?|matches|panic))\b")
    });
    let items = outline.root.descendants(|item| !item.for_tests).into_iter();
    items.filter(|(_, item)| !item.for_tests).filter_map(|(_, item)| {
        let name = MACRO.captures(&outline.text[item.start..item.range.end])?.get(1)?;
        Some(Override {
            word: item.start + name.start()..item.start + name.end(),
            replacement: format!("_{}", name.as_str().trim_start_matches("r#")),
            key: (name.as_str().into(), String::new()),
        })
    })
}

fn conditions(outline: &Outline) -> Vec<Override> {
    let text = &outline.text;
    let Some(tree) =
        text.contains("cfg").then(|| parse(tree_sitter_rust::LANGUAGE, text)).flatten()
    else {
        return Vec::new();
    };
    let items = outline.root.descendants(|item| !item.for_tests);
    let mut conditions = Vec::new();
    for (at, _) in text.match_indices("cfg") {
        let Some(arguments) = arguments_at(tree.root_node(), text, at) else { continue };
        let around = items.iter().rev().map(|(_, item)| item).find(|item| item.range.contains(&at));
        let whole: String = text[arguments.byte_range()].split_whitespace().collect();
        // What is only derived for tests cannot change behaviour, and old derives may need it.
        if around.is_some_and(|item| item.for_tests) || whole.starts_with("(test,derive(") {
            continue;
        }
        let name = around.map(|item| item.name.clone()).unwrap_or_default();
        let words = mentions(arguments, text).into_iter();
        conditions.extend(words.map(|word| Override {
            word,
            replacement: "any()".into(),
            key: (name.clone(), whole.clone()),
        }));
    }
    conditions
}

/// The parentheses after a `cfg`, `cfg!` or `cfg_attr` at this place, also inside macros.
fn arguments_at<'t>(root: Node<'t>, text: &str, at: usize) -> Option<Node<'t>> {
    let word = root.descendant_for_byte_range(at, at + "cfg".len())?;
    if word.kind() != "identifier" || !matches!(&text[word.byte_range()], "cfg" | "cfg_attr") {
        return None;
    }
    let word = word.parent().filter(|path| path.kind() == "scoped_identifier").unwrap_or(word);
    word.next_named_sibling().filter(|next| next.kind() == "token_tree")
}

/// Where the first argument says `test`.
fn mentions(arguments: Node, text: &str) -> Vec<Range<usize>> {
    let mut cursor = arguments.walk();
    let first = arguments.children(&mut cursor).take_while(|token| token.kind() != ",");
    let mut open: Vec<Node> = first.collect();
    let mut words = Vec::new();
    while let Some(node) = open.pop() {
        if node.kind() == "identifier" && matches!(&text[node.byte_range()], "test" | "r#test") {
            words.push(node.byte_range());
        }
        open.extend(node.named_children(&mut node.walk()));
    }
    words
}
