//! Breaking a test that is a plain script or program, to see whether the test command notices.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::{Code, body_of, children};
use crate::files::pattern;

/// What may end a test in good order.
static ENDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)(\bexit!?|SystemExit)\b[ (]*([^ (1-9]|$)|^\s*exec [^<>0-9]|\.main\(")
});
static RETURNS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\breturn [^1-9-]"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Start,
    End,
}

impl Code<'_> {
    /// Whether this is compiled to a program of its own.
    pub fn is_program(&self) -> bool {
        self.grammar.no_value.is_empty() && self.main().is_some()
    }

    fn main(&self) -> Option<Node<'_>> {
        body_of(self.functions().find(|it| self.name_of(*it) == Some("main"))?)
    }

    /// The text with a statement that fails. The end is just before the test's own exit, unless its
    /// `original` lacks that one.
    pub fn broken(&self, place: Place, original: Option<&str>) -> Option<String> {
        let is_compiled = self.grammar.no_value.is_empty();
        let scope = if is_compiled { self.main()? } else { self.root() };
        let mut statements = children(scope);
        // These must come first.
        statements.retain(|it| {
            !matches!(
                it.kind(),
                "php_tag" | "future_import_statement" | "hash_bang_line" | "declare_statement"
            )
        });
        let ends = |text: &str| {
            let is_exit =
                |line: &&str| ENDS.is_match(line) || (is_compiled && RETURNS.is_match(line));
            text.lines()
                .filter(is_exit)
                .any(|line| original.is_none_or(|it| it.contains(line.trim())))
        };
        let before = statements.iter().find(|it| place == Place::Start || ends(self.of(**it)));
        let (statement, end) = (self.grammar.fail, statements.last()?.end_byte());
        Some(match before.map(|it| it.start_byte()) {
            Some(at) => format!("{}{statement}\n{}", &self.text[..at], &self.text[at..]),
            None if is_compiled => {
                format!("{}\n{statement}{}", &self.text[..end], &self.text[end..])
            }
            None => format!("{}\n{statement}\n", self.text.trim_end().trim_end_matches("?>")),
        })
    }
}
