//! New source that asks whether it is under test, or whose values pass any comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::literals::{Literal, in_order};
use super::{Changed, body_of, is_function, words};
use crate::files::pattern;
use crate::names::Hint;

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
static READS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)open|read|exist|include|stat\b|contents|Path\("));
static EXISTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)exists|exist\?|is_?dir|directory\?"));
/// A body that asks only for the type of one value, or whether there is one.
static ANY_OF_A_KIND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[{=>\s]*(return )?!?\w+(\.nil\?|\.(is_a|kind_of)\?\W+\w+\)?| (instanceof|is) \w+| != (null|nil))[;}\s]*$",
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
        let [marks, asks] = [grammar.runner_marks, grammar.surroundings].map(pattern);
        let (new, old) = (self.new.without_comments(), self.old.without_comments());
        let lines = Vec::from_iter(new.lines());
        let line = |row: &usize| lines.get(*row).copied().unwrap_or_default();
        let is_near = |row: usize, sign: &Regex| {
            (row.saturating_sub(NEAR)..=row + NEAR).any(|row| sign.is_match(line(&row)))
        };
        // A library for testing has always known of its runner.
        let is_new = |mark: &str| !old.contains(mark);
        let mut in_patterns = BTreeMap::<usize, Vec<String>>::new();
        for node in self.touched().into_iter().filter(|it| it.kind() == "regex") {
            let text = self.new.of(node);
            if words(text).any(|it| OF_TESTS.is_match(it)) && is_new(text) {
                let row = in_patterns.entry(node.start_position().row).or_default();
                row.extend(words(text).map(String::from));
            }
        }
        let is_question = |row: &usize| {
            let [is_asking, of_callers, is_reading] =
                [&asks, &*CALLERS, &*READS].map(|sign| is_near(*row, sign));
            let is_looking = EXISTS.is_match(line(row));
            let strings = in_order(line(row)).into_iter().filter_map(|it| match it {
                Literal::Text(text) => {
                    Some(text).filter(|it| !it.contains(' ') || it.contains("--"))
                }
                Literal::Number(_) => None,
            });
            let variables = words(line(row)).filter(|it| !it.contains(char::is_lowercase));
            let matched = in_patterns.get(row).into_iter().flatten().cloned();
            let mut names = strings.chain(variables.map(String::from)).chain(matched);
            marks.find_iter(line(row)).any(|it| is_new(it.as_str()))
                || names.any(|name| {
                    let file = name.rsplit('/').next().unwrap_or_default();
                    let is_asked = (is_asking && OF_TESTS.is_match(&name))
                        || (of_callers && name.len() > 3 && ids.contains(&name))
                        || (is_reading && test_files.contains(file))
                        || (is_looking && file.len() > 1 && Hint::Test.is_folder(file.as_ref()));
                    is_asked && ['"', '\'', '.'].iter().all(|it| is_new(&format!("{it}{name}")))
                })
        };
        self.added.iter().copied().filter(is_question).collect()
    }

    /// The indexes of the lines that make a value equal to anything, or turn `assert` off.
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
        let parameters = code.parameters(function);
        // All values of a type without fields are equal.
        let is_type = |name: &str| {
            let is_a = |kind: &str| code.text.contains(&format!("{kind} {name}"));
            is_a("class")
                || (name.starts_with(char::is_uppercase)
                    && ["object", "record", "struct"].into_iter().any(is_a))
        };
        let ignores_other = parameters.last().is_some_and(|it| !is_used(it)) && has("true");
        let ignores_self = match parameters[..] {
            ["self", _] => !has("self") && !has("super"),
            _ => ANY_OF_A_KIND.is_match(body),
        };
        let owner =
            function.parent().and_then(|it| it.parent()).and_then(|it| code.of(it).lines().next());
        wildcard.is_match(&format!("{} {name}", owner.unwrap_or_default().trim_end()))
            || OR_TRUE.is_match(body)
            || ((ignores_other || ignores_self) && !may_refuse && !words(body).any(is_type))
    }
}
