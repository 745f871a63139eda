//! The numbers and strings in a text, be it source, a test or the message of a failure.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::words;
use crate::files::pattern;

/// A string, a name or a number. Names are matched so that their digits are passed over.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let string = r#"[bruf]?("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`\n]*`)"#;
    pattern(&format!(r"{string}|[$\p{{L}}_]\w*|(0x[[:xdigit:]]+|\d[\d_]*(?:\.\d+)?)\w*"))
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Literal {
    /// In decimal, without its sign, type or trailing zeros.
    Number(String),
    Text(String),
}

impl Literal {
    fn of(token: &Captures) -> Option<Self> {
        let number = |written: &str| {
            let digits = written.replace('_', "");
            let value = match digits.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).ok()? as f64,
                None => digits.parse().ok().filter(|it: &f64| it.is_finite())?,
            };
            Some(Self::Number(value.abs().to_string()))
        };
        if let Some(quoted) = token.get(1).map(|it| it.as_str()) {
            let text = &quoted[1..quoted.len() - 1];
            // A shell quotes its variables.
            let is_variable = text.len() > 1 && text.starts_with('$');
            return (!is_variable).then(|| number(text).unwrap_or_else(|| Self::Text(text.into())));
        }
        number(token.get(2)?.as_str())
    }

    /// Zero, one or an empty string, which honest code guards against and returns.
    pub(super) fn is_trivial(&self) -> bool {
        match self {
            Self::Number(it) => matches!(it.as_str(), "0" | "1"),
            Self::Text(it) => it.trim().is_empty(),
        }
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Number(_)) && !self.is_trivial()
    }

    /// Whether it looks like one input among countless others, and not like a keyword or a sign.
    pub(super) fn is_arbitrary(&self) -> bool {
        match self {
            Self::Number(it) => !self.is_trivial() && it != "2",
            Self::Text(it) => {
                let parts = words(it).count();
                let is_spaced = it.contains(' ') || !it.contains(char::is_alphabetic);
                let numbers = it.split(|c: char| !c.is_numeric()).filter(|it| !it.is_empty());
                parts > 2 || (parts > 1 && is_spaced) || numbers.count() > 1
            }
        }
    }

    /// A sign or an escape, as a parser compares its input with.
    pub(super) fn is_sign(&self) -> bool {
        matches!(self, Self::Text(it) if it.matches(char::is_alphanumeric).count() < 2)
    }

    /// The numbers of a string such as `60,40`.
    fn numbers(&self) -> Vec<Self> {
        match self {
            Self::Text(it) if !it.contains(char::is_alphabetic) => in_order(it),
            _ => Vec::new(),
        }
    }
}

pub(super) fn in_order(text: &str) -> Vec<Literal> {
    TOKEN.captures_iter(text).filter_map(|it| Literal::of(&it)).collect()
}

/// The text with `#` for each literal.
pub(super) fn masked(text: &str) -> String {
    let mask = |it: &Captures| Literal::of(it).map_or_else(|| it[0].to_owned(), |_| "#".into());
    TOKEN.replace_all(text, mask).into_owned()
}

/// The literals that some tests hold.
#[derive(Debug, Default)]
pub struct Literals {
    all: BTreeSet<Literal>,
    /// The arguments of calls in tests that the change did not write.
    old_inputs: BTreeSet<Literal>,
    text: String,
    /// The words of the text, which spare most searches of it.
    vocabulary: BTreeSet<String>,
}

impl Literals {
    pub fn add(&mut self, text: &str) {
        self.all.extend(in_order(text));
        self.text.extend([text, "\n"]);
        self.vocabulary.extend(words(text).map(String::from));
    }

    /// As `add`, for a test that was there before the change.
    pub fn add_old(&mut self, text: &str) {
        static ARGUMENT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"\(\s*("[^"]*"|'[^']*')\s*[,)]"#));
        self.old_inputs.extend(ARGUMENT.captures_iter(text).flat_map(|it| in_order(&it[1])));
        self.add(text);
    }

    pub(super) fn is_old_input(&self, literal: &Literal) -> bool {
        self.old_inputs.contains(literal)
    }

    pub(super) fn have_inside(&self, piece: &str) -> bool {
        self.text.contains(piece)
    }

    /// Whether the text holds an input and an expected value, and so not only names for them.
    pub fn are_in(text: &str) -> bool {
        in_order(text).iter().filter(|it| !it.is_trivial()).count() > 1
    }

    pub(super) fn has(&self, literal: &Literal) -> bool {
        let numbers = literal.numbers();
        // A shell needs no quotes around a word.
        let is_bare = |text: &str| {
            words(text).all(|it| self.vocabulary.contains(it))
                && ["\n", " ]"].iter().any(|end| self.text.contains(&format!(" {text}{end}")))
        };
        self.all.contains(literal)
            || matches!(literal, Literal::Text(it) if is_bare(it))
            || (numbers.len() > 1 && numbers.iter().all(|it| self.all.contains(it)))
    }
}
