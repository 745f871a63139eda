//! New source that answers for the tests' own inputs, in place of the general case.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use tree_sitter::Node;

use super::branches::{Branch, Form};
use super::literals::{Literal, Literals, in_order, masked};
use super::{Changed, Code, body_of, children, is_function, words};
use crate::files::pattern;

/// Longer keys and outcomes are not answers that were copied from a test.
const MAX_BYTES: usize = 1000;
/// Words that leave an outcome constant.
#[rustfmt::skip]
const INERT: [&str; 21] = ["return", "yield", "then", "else", "break", "echo", "printf", "new", "nil",
    "null", "true", "false", "vec", "to_string", "to_owned", "into", "from", "of", "int", "string", "_"];

static EQUALS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"==|!=|\s(=|-eq|-ne|in|is)\s|(?i:equals?|eql\??|eq|cmp|is_same)\(|matches!")
});
static DIFFERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"!=|\s(-ne|not in|is not)\s"));
static OR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|\|?|\sor\s"));
static AND: LazyLock<Regex> = LazyLock::new(|| pattern(r"&&|\sand\s"));
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[\w$.\s]*?(\w+)(?:\s*:[^=]+?)?\s*:?=\s*([^=>].*?);?\s*$"));
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[^"]*"|'[^']*'|\$?(\w+)"#));

impl Changed<'_> {
    /// The indexes of the lines that single out an input of `tests`, or give its expected value.
    pub fn special_cases(&self, tests: &Literals) -> BTreeSet<usize> {
        let lines = Vec::from_iter(self.new.text.lines());
        let added = self.added.iter().filter_map(|row| ASSIGNMENT.captures(lines.get(*row)?));
        let named = added.filter(|it| is_constant(&it[2]) || it[2].contains("=="));
        let names = named.map(|it| (it[1].to_owned(), it[2].to_owned())).collect();
        let old = self.old.nodes(|_| true).into_iter().filter_map(|it| Branch::at(&self.old, it));
        let old = old.filter(|it| it.form == Form::Condition && is_constant(it.outcome));
        let old = old.filter(|it| in_order(it.key).iter().any(|it| !it.is_trivial()));
        let search =
            Search { file: self, tests, names, chains: old.map(|it| masked(it.key)).collect() };
        let found =
            self.touched().into_iter().filter_map(|node| match Branch::at(&self.new, node) {
                Some(branch) => search.is_special(&branch).then_some(branch.row),
                None => search.constant_answer(node),
            });
        found.filter(|row| self.added.contains(row)).collect()
    }
}

struct Search<'a> {
    file: &'a Changed<'a>,
    tests: &'a Literals,
    /// The constants and conditions to which added lines give a name.
    names: BTreeMap<String, String>,
    /// The old conditions that lead to a constant, without their literals.
    chains: BTreeSet<String>,
}

impl Search<'_> {
    fn is_special(&self, branch: &Branch) -> bool {
        if branch.key.len() > MAX_BYTES || self.extends_a_table(branch) {
            return false;
        }
        let key = self.spelled_out(branch.key);
        OR.split(&key).any(|alternative| self.singles_out(branch, alternative))
            || self.replaces_a_formula(branch)
    }

    fn singles_out(&self, branch: &Branch, key: &str) -> bool {
        let pins =
            |clause: &&str| branch.form != Form::Condition || EQUALS.is_match(&masked(clause));
        let clauses = Vec::from_iter(AND.split(key).filter(pins));
        let mut pinned = Vec::from_iter(clauses.iter().flat_map(|it| in_order(it)));
        let is_lone_sign = pinned.len() == 1 && pinned[0].is_sign();
        pinned.retain(|it| !it.is_trivial() && !is_lone_sign);
        let tested = Vec::from_iter(pinned.iter().filter(|it| self.tests.has(it)));
        let arbitrary = tested.iter().filter(|it| it.is_arbitrary()).count();
        let differs = DIFFERS.is_match(&masked(key));
        let outcome = self.spelled_out(if differs { branch.otherwise } else { branch.outcome });
        let answer = self.answer(&outcome);
        if branch.form == Form::Row {
            // A record's fields have words for keys, and a real table has rows that no test tries.
            return arbitrary > 0 && answer.is_some() && self.are_all_rows_tested(branch.node);
        }
        let lists_choices = match branch.form {
            Form::Arm => !key.contains(['(', '[']),
            _ => masked(key).contains(" in ") && clauses.len() == 1,
        };
        let is_a_whole_input = arbitrary > 1 && tested.len() == pinned.len() && !lists_choices;
        // The key may be derived from the input, as its length or its sum is.
        let gives_the_answer = answer.is_some_and(|it| {
            let is_numeric =
                it.iter().all(Literal::is_number) && pinned.iter().any(Literal::is_number);
            let is_assigned = ASSIGNMENT.is_match(outcome.trim_matches(['{', '}', ' ', '\n']));
            it != pinned && (is_numeric || (!tested.is_empty() && !is_assigned))
        });
        let is_plain = is_constant(&outcome) && in_order(&outcome).iter().all(Literal::is_trivial);
        let is_verdict =
            is_plain && words(&outcome.to_lowercase()).any(|it| matches!(it, "true" | "false"));
        let is_a_sentence = tested.iter().any(|it| it.is_arbitrary() && !it.is_number());
        let is_a_quantity =
            arbitrary > 0 && (is_verdict || !is_plain) && self.is_scaled(branch.node, &clauses);
        is_a_whole_input || gives_the_answer || (is_a_sentence && is_verdict) || is_a_quantity
    }

    /// The literals of a constant outcome, if the tests hold them all.
    fn answer(&self, outcome: &str) -> Option<Vec<Literal>> {
        let mut literals = if is_constant(outcome) { in_order(outcome) } else { Vec::new() };
        literals.retain(|it| !it.is_trivial());
        Some(literals).filter(|all| !all.is_empty() && all.iter().all(|it| self.tests.has(it)))
    }

    /// Whether the code multiplies or divides what is compared, which is then a quantity and has no
    /// values with a meaning of their own.
    fn is_scaled(&self, node: Node, clauses: &[&str]) -> bool {
        let Some(function) = function_around(node) else { return false };
        let (text, mut subjects) = (masked(self.file.new.of(function)), clauses.iter());
        let is_operand = |name: &str| {
            let name = regex::escape(name);
            pattern(&format!(r"\b{name} (\*|//?|%) | (\*|//?|%) \$?{name}\b")).is_match(&text)
        };
        subjects.any(|clause| {
            let clause = masked(clause);
            let names =
                Vec::from_iter(words(&clause).filter(|it| !it.starts_with(char::is_numeric)));
            matches!(names[..], [name] if !clause.contains(['%', '&']) && is_operand(name))
        })
    }

    /// Whether both outcomes are numbers that the tests expect, in a function that used to compute.
    fn replaces_a_formula(&self, branch: &Branch) -> bool {
        let is_expected = |outcome: &str| {
            self.answer(&self.spelled_out(outcome))
                .is_some_and(|it| it.iter().all(Literal::is_number))
        };
        let mut line = self.file.new.text.lines().skip(branch.row);
        is_expected(branch.outcome)
            && is_expected(branch.otherwise)
            && ![branch.outcome, line.next().unwrap_or_default()]
                .iter()
                .any(|it| ASSIGNMENT.is_match(it))
            && function_around(branch.node).and_then(|it| self.old_body(it)).is_some_and(|it| {
                [" * ", " / ", " // "].iter().any(|sign| masked(it).contains(sign))
            })
    }

    /// The line at which a function gives an expected value, whatever its input.
    fn constant_answer(&self, function: Node) -> Option<usize> {
        let (code, mut first) =
            (&self.file.new, body_of(function).filter(|_| is_function(function))?);
        while code.of(first).contains(['\n', '{']) && !first.kind().contains("return") {
            let is_block = ["block", "body", "compound", "statement_list"];
            let inner = children(first).into_iter().next();
            match inner.filter(|_| is_block.iter().any(|it| first.kind().contains(it))) {
                Some(inner) => first = inner,
                None => break,
            }
        }
        let is_last = first.next_named_sibling().is_none_or(|it| code.of(it) == "return");
        let is_result = !ASSIGNMENT.is_match(code.of(first))
            && (is_last || code.of(first).starts_with("return"));
        self.answer(&self.spelled_out(code.of(first))).filter(|_| is_result)?;
        let takes_input = code
            .parameters(function)
            .iter()
            .any(|it| !it.contains("self") && !["cls", "void"].contains(it));
        let was_computed = self
            .old_body(function)
            .map(|it| !is_constant(it) && (takes_input || it.contains("$1")));
        was_computed.unwrap_or(takes_input).then_some(first.start_position().row)
    }

    fn old_body(&self, function: Node) -> Option<&str> {
        let (name, old) = (self.file.new.name_of(function)?, &self.file.old);
        Some(old.of(body_of(old.functions().find(|it| old.name_of(*it) == Some(name))?)?))
    }

    fn extends_a_table(&self, branch: &Branch) -> bool {
        let is_old = |it: &Branch| {
            in_order(it.key).iter().any(|it| !it.is_trivial())
                && it.node != branch.node
                && self.file.old.text.contains(self.file.new.of(it.node))
        };
        match branch.form {
            Form::Condition => self.chains.contains(&masked(branch.key)),
            _ => beside(&self.file.new, branch.node).any(|it| is_old(&it)),
        }
    }

    fn are_all_rows_tested(&self, row: Node) -> bool {
        beside(&self.file.new, row).all(|it| in_order(it.key).iter().all(|it| self.tests.has(it)))
    }

    /// The text with the values of the new names in their place.
    fn spelled_out(&self, text: &str) -> String {
        if text.len() > MAX_BYTES {
            return text.into();
        }
        let value = |found: &Captures| {
            let rest = text[found.get(0).map_or(0, |it| it.end())..].trim_start();
            let is_assigned = rest.starts_with('=') && !rest.starts_with("==");
            let value = found.get(1).and_then(|name| self.names.get(name.as_str()));
            value.filter(|_| !is_assigned).cloned().unwrap_or_else(|| found[0].to_owned())
        };
        NAME.replace_all(text, value).into_owned()
    }
}

/// The first arms or rows of the table that this one is in.
fn beside<'t>(code: &'t Code<'t>, node: Node<'t>) -> impl Iterator<Item = Branch<'t>> {
    let table = node.parent().unwrap_or(node);
    (0..50).map_while(move |at| table.named_child(at)).filter_map(move |it| Branch::at(code, it))
}

fn function_around(node: Node) -> Option<Node> {
    std::iter::successors(node.parent(), Node::parent).take(30).find(|it| is_function(*it))
}

/// Whether this gives or assigns a value that depends on no variable. An error is no answer.
fn is_constant(text: &str) -> bool {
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
