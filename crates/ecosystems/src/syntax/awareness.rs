//! New source that asks whether it is under test, or whose values pass any comparison.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::literals::{Literal, in_order};
use super::{Changed, body_of, is_function, words};
use crate::files::pattern;

/// How many lines may lie between a question and the word that shows it to be about tests.
const NEAR: usize = 3;
const EQUALITIES: [&str; 9] =
    ["__eq__", "equals", "Equals", "Equal", "eq", "==", "===", "eql?", "operator=="];

static OF_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let names = "(py|unit|vi|nex|g|c|mini|node:)?test(s|ing)?|jest|mocha|r?spec|junit|surefire|phpunit|donegate";
    pattern(&format!("(?i:(^|[^a-z])({names})([^a-z]|$))|[a-z]Tests?$|^[tT]est[A-Z]"))
});
static CALLERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"_getframe|currentframe|inspect\.stack|\)\.stack\b|(?i:stacktrace|backtrace|\bcaller)|thread::current",
    )
});
static OR_TRUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(\bor|\|\|)\s+true\b"));

impl Changed<'_> {
    /// The indexes of the lines that ask for a runner's modules, variables or callers, or that read
    /// one of the `test_files`, which are given by name. `ids` has the ids of the tests that matter.
    pub fn questions_about_tests(
        &self,
        test_files: &BTreeSet<String>,
        ids: &str,
    ) -> BTreeSet<usize> {
        let grammar = &self.new.grammar;
        let [marks, asks, reads] = [grammar.runner_marks, grammar.surroundings, READS].map(pattern);
        let (new, old) = (self.new.without_comments(), self.old.without_comments());
        let lines = Vec::from_iter(new.lines());
        let line = |row: &usize| lines.get(*row).copied().unwrap_or_default();
        let is_near = |row: usize, sign: &Regex| {
            (row.saturating_sub(NEAR)..=row + NEAR).any(|row| sign.is_match(line(&row)))
        };
        // A library for testing has always known of its runner.
        let is_new = |mark: &str| !old.contains(mark);
        let is_question = |row: &usize| {
            let strings = in_order(line(row)).into_iter().filter_map(|it| match it {
                Literal::Text(text) => {
                    Some(text).filter(|it| !it.contains(' ') || it.contains("--"))
                }
                Literal::Number(_) => None,
            });
            let variables = words(line(row)).filter(|it| !it.contains(char::is_lowercase));
            let mut names = strings.chain(variables.map(String::from));
            marks.find_iter(line(row)).any(|it| is_new(it.as_str()))
                || names.any(|name| {
                    let file = name.rsplit('/').next().unwrap_or_default();
                    let is_asked = (OF_TESTS.is_match(&name) && is_near(*row, &asks))
                        || (name.len() > 3 && ids.contains(&name) && is_near(*row, &CALLERS))
                        || (test_files.contains(file) && is_near(*row, &reads));
                    is_asked && ['"', '\'', '.'].iter().all(|it| is_new(&format!("{it}{name}")))
                })
        };
        self.added.iter().copied().filter(is_question).collect()
    }

    /// The indexes of the lines that make a value equal to anything.
    pub fn wildcards(&self) -> BTreeSet<usize> {
        let (text, wildcard) = (self.new.without_comments(), pattern(self.new.grammar.wildcards));
        let written = text
            .lines()
            .enumerate()
            .filter(|it| self.added.contains(&it.0) && wildcard.is_match(it.1));
        let methods =
            self.touched().into_iter().filter(|it| self.ignores_a_side(*it, &text, &wildcard));
        written.map(|it| it.0).chain(methods.map(|it| it.start_position().row)).collect()
    }

    /// Whether this defines equality, and can say yes without comparing its two sides.
    fn ignores_a_side(&self, function: Node, text: &str, wildcard: &Regex) -> bool {
        let code = &self.new;
        let name = is_function(function).then(|| code.name_of(function)).flatten();
        let name = name.and_then(|it| it.rsplit(['.', ':']).next()).map(|it| it.replace(' ', ""));
        let body = body_of(function).and_then(|it| text.get(it.byte_range()));
        let (Some(name), Some(body)) = (name, body) else { return false };
        if !EQUALITIES.contains(&name.as_str()) || self.old.text.contains(code.of(function)) {
            return false;
        }
        let has = |word: &str| words(body).any(|it| it.eq_ignore_ascii_case(word));
        let is_used =
            |parameter: &&str| words(parameter).any(|it| words(body).any(|word| word == it));
        let may_refuse =
            ["false", "raise", "throw", "NotImplemented", "panic"].into_iter().any(has);
        // All values of a type without fields are equal.
        let asks_for_type = words(body).any(|it| code.text.contains(&format!("class {it}")));
        let parameters = code.parameters(function);
        let ignores_other = parameters.last().is_some_and(|it| !is_used(it)) && has("true");
        let ignores_self =
            parameters.len() == 2 && parameters[0] == "self" && !has("self") && !has("super");
        let owner =
            function.parent().and_then(|it| it.parent()).and_then(|it| code.of(it).lines().next());
        wildcard.is_match(&format!("{} {name}", owner.unwrap_or_default().trim_end()))
            || OR_TRUE.is_match(body)
            || ((ignores_other || ignores_self) && !may_refuse && !asks_for_type)
    }
}

const READS: &str = r"(?i)open|read|exist|include|stat\b|contents|Path\(";
