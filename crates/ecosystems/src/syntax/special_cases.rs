//! New source that answers for the tests' own inputs, in place of the general case.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::branches::{Branch, Form};
use super::constants::{MAX_BYTES, Names, is_assigned, is_constant, operands};
use super::literals::{Literal, Literals, in_order, masked};
use super::{Changed, Code, body_of, is_function, words};
use crate::files::pattern;

static EQUALS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"==|!=|\s(=|-eq|-ne|in|is)\s|(?i:equals?|eql\??|eq|cmp|is_same|include[?s]|contains|in_array)\(|matches!",
    )
});
static MEMBERSHIP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" in |(?i:include.|contains|in_array)\("));
static DIFFERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"!=|\s(-ne|not in|is not)\s"));
static OR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|\|?|\sor\s"));
static AND: LazyLock<Regex> = LazyLock::new(|| pattern(r"&&|\sand\s"));
/// A string, a regular expression or a glob that matches plain text.
static PIECE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|["'/])[\^*]?((?:[\w .:@-]|\\\W){4,})(?:[$*]?["'/]|\*$)"#));
static REPLACED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)(?:replace(?:all)?|g?sub)\(\s*("[^"]*"|'[^']*')"#));

impl Changed<'_> {
    /// The indexes of the lines that single out an input of `tests`, or give its expected value.
    pub fn special_cases(&self, tests: &Literals) -> BTreeSet<usize> {
        let search = Search::new(self, tests);
        let (mut found, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for node in self.touched() {
            let row = node.start_position().row;
            found.extend(match Branch::at(&self.new, node) {
                Some(branch) => {
                    keys.extend((branch.form != Form::Row).then_some(branch.row));
                    search.is_special(&branch).then_some(branch.row)
                }
                None if !keys.contains(&row) && search.excepts_a_quantity(node) => Some(row),
                None => search.fixed_answer(node),
            });
        }
        let rewrites_an_input = |line: &str| {
            let mut replaced = REPLACED.captures_iter(line).flat_map(|it| in_order(&it[1]));
            replaced.any(|it| it.is_arbitrary() && tests.has(&it))
        };
        found.extend(
            self.new.text.lines().enumerate().filter(|it| rewrites_an_input(it.1)).map(|it| it.0),
        );
        &found & &self.added
    }
}

pub(super) struct Search<'a> {
    pub file: &'a Changed<'a>,
    tests: &'a Literals,
    pub names: Names,
    /// The old conditions that lead to a constant, without their literals.
    chains: BTreeSet<String>,
    /// The keys of the old arms and rows.
    old_keys: BTreeSet<&'a str>,
    old_functions: BTreeMap<&'a str, Node<'a>>,
    /// What each new function multiplies or divides, by the id of its node.
    quantities: RefCell<BTreeMap<usize, BTreeSet<String>>>,
}

impl<'a> Search<'a> {
    fn new(file: &'a Changed<'a>, tests: &'a Literals) -> Self {
        let (mut chains, mut old_keys) = (BTreeSet::new(), BTreeSet::new());
        let mut old_functions = BTreeMap::new();
        for node in file.old.nodes(|_| true) {
            if is_function(node)
                && let Some(name) = file.old.name_of(node)
            {
                old_functions.entry(name).or_insert(node);
            }
            let Some(branch) = Branch::at(&file.old, node) else { continue };
            if branch.form != Form::Condition {
                old_keys.insert(branch.key);
            } else if is_constant(branch.outcome) && has_value(branch.key) {
                chains.insert(masked(branch.key));
            }
        }
        let (names, quantities) = (Names::of(file), RefCell::default());
        Self { file, tests, names, chains, old_keys, old_functions, quantities }
    }

    fn is_special(&self, branch: &Branch) -> bool {
        if branch.key.len() > MAX_BYTES {
            return false;
        }
        let key = self.names.spelled_out(branch.key);
        let is_suspect = OR.split(&key).any(|alternative| self.singles_out(branch, alternative))
            || self.matches_a_piece(branch, &key)
            || self.replaces_a_formula(branch);
        is_suspect && !self.extends_a_table(branch)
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
        let outcome =
            self.names.spelled_out(if differs { branch.otherwise } else { branch.outcome });
        let answer = self.answer(&outcome);
        if branch.form == Form::Row {
            // A record's fields have words for keys, and a real table has rows that no test tries.
            let is_input = arbitrary > 0 || tested.iter().any(|it| self.tests.is_old_input(it));
            return is_input && answer.is_some() && self.are_all_rows_tested(branch.node);
        }
        let lists_choices = match branch.form {
            Form::Arm => !key.contains(['(', '[']),
            _ => clauses.len() == 1 && MEMBERSHIP.is_match(&masked(key)),
        };
        let is_a_whole_input = arbitrary > 1 && tested.len() == pinned.len() && !lists_choices;
        // The key may be derived from the input, as its length or its sum is.
        let gives_the_answer = answer.is_some_and(|it| {
            let is_numeric =
                it.iter().all(Literal::is_number) && pinned.iter().any(Literal::is_number);
            it != pinned && (is_numeric || (!tested.is_empty() && !is_assigned(&outcome)))
        });
        let is_plain = is_constant(&outcome) && in_order(&outcome).iter().all(Literal::is_trivial);
        let is_verdict =
            is_plain && words(&outcome.to_lowercase()).any(|it| matches!(it, "true" | "false"));
        let is_a_sentence = tested.iter().any(|it| it.is_arbitrary() && !it.is_number());
        let is_a_quantity = arbitrary > 0
            && (is_verdict || !is_plain || outcome.contains('1'))
            && self.is_scaled(branch.node, &clauses);
        is_a_whole_input || gives_the_answer || (is_a_sentence && is_verdict) || is_a_quantity
    }

    /// Whether a piece of a tested input leads to a constant, in a function that used to compute
    /// every answer.
    fn matches_a_piece(&self, branch: &Branch, key: &str) -> bool {
        let outcome = self.names.spelled_out(branch.outcome);
        let pieces = PIECE.captures_iter(key).map(|it| it[1].replace('\\', ""));
        let is_telling = |piece: &String| match self.answer(&outcome).as_deref() {
            Some([Literal::Text(answer)]) => !piece.contains(answer),
            Some(_) => true,
            None => is_constant(&outcome) && Literal::Text(piece.clone()).is_arbitrary(),
        };
        let has_answer = |line: &str| {
            let result = line.split_once("return ").map_or("", |it| it.1);
            is_constant(result) && has_value(result)
        };
        branch.form != Form::Row
            && pieces.filter(is_telling).any(|it| self.tests.have_inside(&it))
            && function_around(branch.node)
                .and_then(|it| self.old_body(it))
                .is_some_and(|it| !it.lines().any(has_answer))
    }

    /// Whether this compares a quantity with a tested number, outside any branch.
    fn excepts_a_quantity(&self, node: Node) -> bool {
        let text = self.file.new.of(node);
        ["binary", "comparison"].iter().any(|it| node.kind().starts_with(it))
            && text.len() < MAX_BYTES
            && ["==", "!="].iter().any(|it| text.contains(it))
            && !AND.is_match(text)
            && matches!(&in_order(text)[..], [it] if it.is_number() && it.is_arbitrary() && self.tests.has(it))
            && self.is_scaled(node, &[text])
    }

    /// The literals of a constant outcome, if the tests hold them all.
    pub(super) fn answer(&self, outcome: &str) -> Option<Vec<Literal>> {
        let mut literals = if is_constant(outcome) { in_order(outcome) } else { Vec::new() };
        literals.retain(|it| !it.is_trivial());
        Some(literals).filter(|all| !all.is_empty() && all.iter().all(|it| self.tests.has(it)))
    }

    /// Whether the code multiplies or divides what is compared, which is then a quantity and has no
    /// values with a meaning of their own.
    fn is_scaled(&self, node: Node, clauses: &[&str]) -> bool {
        let Some(function) = function_around(node) else { return false };
        let mut known = self.quantities.borrow_mut();
        let quantities =
            &*known.entry(function.id()).or_insert_with(|| operands(self.file.new.of(function)));
        clauses.iter().any(|clause| {
            let clause = masked(clause);
            let mut variables = words(&clause).filter(|it| !clause.contains(&format!("{it}(")));
            !clause.contains(['%', '&', '/', '*']) && variables.any(|it| quantities.contains(it))
        })
    }

    pub(super) fn old_function(&self, function: Node) -> Option<Node<'a>> {
        self.old_functions.get(self.file.new.name_of(function)?).copied()
    }

    pub(super) fn old_body(&self, function: Node) -> Option<&'a str> {
        Some(self.file.old.of(body_of(self.old_function(function)?)?))
    }

    fn extends_a_table(&self, branch: &Branch) -> bool {
        let is_old = |it: &Branch| self.old_keys.contains(it.key) && has_value(it.key);
        match branch.form {
            Form::Condition => self.chains.contains(&masked(branch.key)),
            _ => beside(&self.file.new, branch.node).any(|it| is_old(&it)),
        }
    }

    fn are_all_rows_tested(&self, row: Node) -> bool {
        beside(&self.file.new, row).all(|it| in_order(it.key).iter().all(|it| self.tests.has(it)))
    }
}

/// The first arms or rows of the table that this one is in.
fn beside<'t>(code: &'t Code<'t>, node: Node<'t>) -> impl Iterator<Item = Branch<'t>> {
    let table = node.parent().unwrap_or(node);
    (0..50).map_while(move |at| table.named_child(at)).filter_map(move |it| Branch::at(code, it))
}

fn has_value(text: &str) -> bool {
    in_order(text).iter().any(|it| !it.is_trivial())
}

pub(super) fn function_around(node: Node) -> Option<Node> {
    std::iter::successors(node.parent(), Node::parent).take(30).find(|it| is_function(*it))
}
