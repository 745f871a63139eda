//! Values that depend on no input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::literals::masked;
use super::{Changed, words};
use crate::files::pattern;

/// Longer keys and outcomes are not answers that were copied from a test.
pub(super) const MAX_BYTES: usize = 1000;
/// Words that leave an outcome constant.
#[rustfmt::skip]
const INERT: [&str; 23] = ["return", "yield", "then", "else", "break", "echo", "printf", "new", "nil",
    "null", "true", "false", "vec", "to_string", "to_owned", "into", "from", "of", "int", "string", "_",
    "freeze", "frozenset"];

pub(super) static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[\w$.\s]*?(\w+)(?:\s*:[^=]+?)?\s*:?=\s*([^=>].*?);?\s*$"));
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[^"]*"|'[^']*'|\$?(\w+)"#));

static ECHO: LazyLock<Regex> = LazyLock::new(|| pattern(r"^echo ([a-zA-Z][\w.-]*)"));

/// The constants and conditions to which added lines give a name.
pub(super) struct Names(BTreeMap<String, String>);

impl Names {
    pub(super) fn of(file: &Changed) -> Self {
        let lines = Vec::from_iter(file.new.text.lines());
        let added = file.added.iter().filter_map(|row| ASSIGNMENT.captures(lines.get(*row)?));
        let added = added.filter(|it| it[2].len() <= MAX_BYTES);
        let named = added.filter(|it| is_constant(&it[2]) || it[2].contains("=="));
        Self(named.map(|it| (it[1].to_owned(), it[2].to_owned())).collect())
    }

    /// The text with the values of the new names in their place.
    pub(super) fn spelled_out(&self, text: &str) -> String {
        if text.len() > MAX_BYTES {
            return text.into();
        }
        let value = |found: &Captures| {
            let rest = text[found.get(0).map_or(0, |it| it.end())..].trim_start();
            let is_assigned = rest.starts_with('=') && !rest.starts_with("==");
            let value = found.get(1).and_then(|name| self.0.get(name.as_str()));
            value.filter(|_| !is_assigned).cloned().unwrap_or_else(|| found[0].to_owned())
        };
        // A shell needs no quotes around a word.
        ECHO.replace(&NAME.replace_all(text, value), "echo '$1'").into_owned()
    }
}

pub(super) fn is_assigned(outcome: &str) -> bool {
    ASSIGNMENT.is_match(outcome.trim_matches(['{', '}', ' ', '\t', '\n']))
}

/// The names that this code multiplies or divides.
pub(super) fn operands(code: &str) -> BTreeSet<String> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| pattern(r" (\*|//?|%) \$?"));
    let (text, mut found) = (masked(code), BTreeSet::new());
    let is_break = |c: char| !c.is_alphanumeric() && c != '_';
    for sign in SIGN.find_iter(&text) {
        found.extend(text[..sign.start()].rsplit(is_break).next().map(String::from));
        found.extend(text[sign.end()..].split(is_break).next().map(String::from));
    }
    found
}

/// Whether this gives or assigns a value that depends on no variable. An error is no answer.
pub(super) fn is_constant(text: &str) -> bool {
    if text.len() > MAX_BYTES {
        return false;
    }
    let text = masked(text);
    let text = text.trim_matches(['{', '}', ' ', '\t', '\n']);
    let value = ASSIGNMENT.captures(text).and_then(|it| it.get(2)).map_or(text, |it| it.as_str());
    let is_type = |word: &str| {
        word.starts_with(char::is_uppercase)
            && word.contains(char::is_lowercase)
            && !word.contains("Err")
            && !word.contains("Exception")
    };
    !value.is_empty() && words(value).all(|word| INERT.contains(&word) || is_type(word))
}
