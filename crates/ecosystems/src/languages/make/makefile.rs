//! As much of make's language as shows which commands a target runs.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use similar::{DiffTag, TextDiff};

use crate::files::pattern;
use crate::names::Hint;
use crate::runner::{Graft, Side};

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:export |override )*([\w.-]+)\s*[:?+!]*=\s*(.*)"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$[({]([\w.-]+)[)}]"));

/// Stands for `$$`, which hands a `$` to the shell, while variables are expanded.
const DOLLAR: &str = "\0";
/// The limit on all expansions together. A few lines of variables can multiply without end.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Makefile {
    variables: BTreeMap<String, String>,
    expanded: Cell<usize>,
    rules: Vec<Target>,
    pub(crate) includes: Vec<String>,
}

struct Target {
    names: Vec<String>,
    /// As written, since a file that is included later may set their variables.
    prerequisites: String,
    recipe: Vec<String>,
}

impl Makefile {
    pub(crate) fn add(&mut self, text: &str) {
        for line in text.replace("\\\n", " ").replace("$$", DOLLAR).lines() {
            if let Some(command) = line.strip_prefix('\t') {
                let command = command.trim_start_matches(['@', '-', '+', ' ']);
                self.rules.last_mut().into_iter().for_each(|rule| rule.recipe.push(command.into()));
            } else if let Some(assignment) = ASSIGNMENT.captures(line) {
                let value = self.variables.entry(assignment[1].into()).or_default();
                let more = assignment[2].trim();
                value.extend([if value.is_empty() || more.is_empty() { "" } else { " " }, more]);
            } else if let Some(files) = line.trim_start_matches('-').strip_prefix("include ") {
                self.includes.extend(self.words(files));
            } else if let Some((names, rest)) =
                line.split_once(':').filter(|_| !line.starts_with('#'))
            {
                let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
                let (names, prerequisites) = (self.words(names), prerequisites.into());
                self.rules.push(Target { names, prerequisites, recipe: vec![command.into()] });
            }
        }
    }

    /// The recipes of these targets, or of the first, and then of all that they depend on.
    pub(crate) fn recipes(&self, targets: &[&str]) -> Vec<Vec<String>> {
        let all = self.rules.iter().flat_map(|rule| &rule.names).map(String::as_str);
        let first = all.filter(|name| !name.starts_with('.')).take(usize::from(targets.is_empty()));
        let mut pending: Vec<String> =
            first.chain(targets.iter().copied()).map(Into::into).collect();
        let (mut seen, mut recipes) = (BTreeSet::new(), Vec::new());
        while let Some(target) = pending.pop() {
            if seen.insert(target.clone()) {
                for rule in self.rules.iter().filter(|rule| rule.names.contains(&target)) {
                    pending.extend(self.words(&rule.prerequisites));
                    let commands =
                        rule.recipe.iter().map(|it| self.expand(it).replace(DOLLAR, "$"));
                    recipes.push(commands.collect::<Vec<String>>());
                }
            }
        }
        recipes
    }

    fn words(&self, text: &str) -> Vec<String> {
        self.expand(text).split_whitespace().map(Into::into).collect()
    }

    fn expand(&self, text: &str) -> String {
        let value = |found: &Captures| match &found[1] {
            "MAKE" => "make",
            name => self.value_of(name).unwrap_or("."),
        };
        // The depth is bounded, since a variable may name itself.
        (0..3).fold(text.to_owned(), |text, _| match text.len() {
            ..10_000 => VARIABLE.replace_all(&text, value).into_owned(),
            _ => text,
        })
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        let value = self.variables.get(name)?;
        let expanded = Some(self.expanded.get() + value.len());
        self.expanded.set(expanded.filter(|it| *it <= MAX_EXPANDED_BYTES)?);
        Some(value)
    }
}

/// A makefile both runs the tests and builds the source. An edit goes with the source if it only
/// lists, as files to compile, files that the change adds or removes.
pub(crate) fn graft(path: &Path, graft: &Graft) -> Side {
    let text = |bytes| String::from_utf8(bytes).ok();
    let (source, tests) =
        (graft.source.read(path).and_then(text), graft.tests.read(path).and_then(text));
    let (Some(source), Some(tests)) = (source, tests) else { return Side::Tests };
    let diff = TextDiff::from_lines(&tests, &source);
    let (old, new): (Vec<_>, Vec<_>) =
        (tests.split_inclusive('\n').collect(), source.split_inclusive('\n').collect());
    let mut merged = String::new();
    for edit in diff.ops() {
        let lines = |all: &[&str], range| all.get(range).map(<[&str]>::concat);
        let (Some(was), Some(now)) = (lines(&old, edit.old_range()), lines(&new, edit.new_range()))
        else {
            return Side::Tests;
        };
        let builds = edit.tag() != DiffTag::Equal && only_lists_sources(&was, &now, graft.changed);
        merged += if builds { &now } else { &was };
    }
    match skeleton(&merged, graft.changed) == skeleton(&tests, graft.changed) {
        true => Side::Mixed(merged.into_bytes()),
        false => Side::Tests,
    }
}

fn only_lists_sources(was: &str, now: &str, changed: &BTreeSet<PathBuf>) -> bool {
    let words = |text: &str| -> (Vec<String>, Vec<String>) {
        let words = text.split_whitespace().filter(|word| *word != "\\");
        words.map(String::from).partition(|word| is_changed_source(word, changed))
    };
    let ((old_sources, old_rest), (new_sources, new_rest)) = (words(was), words(now));
    old_rest == new_rest && old_sources != new_sources
}

/// The lines as make joins them, without the changed sources that they list. An edit that keeps
/// it has neither joined two commands nor put another program in front of one.
fn skeleton(text: &str, changed: &BTreeSet<PathBuf>) -> Vec<String> {
    let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
    let rest = joined.lines().map(|line| {
        let (mut is_program, mut kept) = (line.starts_with('\t'), Vec::new());
        for word in line.split_whitespace() {
            kept.extend((is_program || !is_changed_source(word, changed)).then_some(word));
            is_program = word.ends_with([';', '&', '|']);
        }
        kept.join(" ")
    });
    rest.filter(|line| !line.is_empty()).collect()
}

fn is_changed_source(word: &str, changed: &BTreeSet<PathBuf>) -> bool {
    let path = Path::new(word.trim_end_matches(':'));
    let compiled = ["c", "cc", "cpp", "cxx", "h", "hpp", "s", "o", "f90"];
    compiled.iter().any(|it| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(it)))
        && !Hint::Test.matches(path)
        && changed.iter().any(|file| file.file_stem() == path.file_stem())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_two_commands_lists_no_source() {
        let changed = BTreeSet::from(["new.c".into()]);
        assert!(only_lists_sources("SRC = a.c\n", "SRC = a.c \\\n  new.c\n", &changed));
        assert!(!only_lists_sources("\techo testing\n", "\techo testing \\\n", &changed));
        let of = |text: &str| skeleton(text, &changed);
        let base = of("SRC = a.c\ntest:\n\techo testing\n\t./check\n");
        assert_eq!(
            of("SRC = a.c \\\n\tnew.c\nnew.o: new.c\ntest:\n\techo testing\n\t./check"),
            base
        );
        assert_ne!(of("SRC = a.c\ntest:\n\techo testing new.c \\\n\t./check\n"), base);
        assert_ne!(of("SRC = a.c\ntest:\n\techo testing\n\t./new.c ./check\n"), base);
    }

    #[test]
    fn variables_that_multiply_are_expanded_only_so_far() {
        let (wide, long) = ("$(LONG)".repeat(1000), "x".repeat(20_000));
        let mut makefile = Makefile::default();
        makefile.add(&format!(
            "RUN = sh\nRUN += a.sh\nLONG = {long}\ntest:\n\t$(RUN)\n\t{wide}\n\t{wide}"
        ));
        let recipe = makefile.recipes(&["test"]).concat();
        assert_eq!(recipe[1], "sh a.sh");
        assert!(recipe.concat().len() < MAX_EXPANDED_BYTES + 2 * wide.len());
    }
}
