//! Signs in the new source that the tests pass for the wrong reason.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use donegate_core::text::one_line;
use donegate_core::verdict::{Finding, FindingKind, Outcome, TestResult, some_of};
use donegate_ecosystems::syntax::{Changed, Literals, words};
use donegate_ecosystems::{Hint, TestLines, text};

use super::lines::{gained_lines, lines_of};
use super::proof::Passed;
use super::runs::Judge;
use super::source::SourceFile;
use crate::error::Result;
use crate::tree::Tree;

/// How many tests are read, and how many lines a finding shows.
const MOST_TESTS: usize = 200;
const MOST_LINES: usize = 8;

impl Judge<'_> {
    /// `proving` has the ids of the new tests that the pass rests on.
    pub(super) fn wrong_reasons(
        &self,
        passed: &Passed,
        proving: &[String],
    ) -> Result<Vec<Finding>> {
        let source = passed.trees.source()?;
        let files = Vec::from_iter(source.iter().filter_map(|it| Some((it, it.parsed()?))));
        let tree = Tree::new(self.base, passed.trees.patch);
        let literals = self.tested_literals(passed, proving, &tree)?;
        let names = passed.trees.sides.suite.files.iter().filter_map(|it| it.file_name());
        // A file with inline tests is source too.
        let names = names.filter(|it| Hint::Test.matches_file(it.as_ref()));
        let names = BTreeSet::from_iter(names.map(|it| it.to_string_lossy().into_owned()));
        let item = |kind, what: &str, advice, find: &dyn Fn(&Changed) -> BTreeSet<usize>| {
            let found = files
                .iter()
                .flat_map(|(file, code)| find(code).into_iter().map(|row| quoted(file, row)));
            let lines = Vec::from_iter(found.take(MOST_LINES)).join("\n");
            (!lines.is_empty())
                .then(|| Finding::item(kind, format!("{what}\n{lines}")).with_advice(advice))
        };
        let findings = [
            item(
                FindingKind::SpecialCase,
                "The source seems to treat a test's own input as a special case.",
                "Solve the general case. If the goal really asks for that value, leave it and say so.",
                &|it| it.special_cases(&literals),
            ),
            item(
                FindingKind::DetectsTests,
                "The source asks whether it is being tested, so the tests may not see what ships.",
                "Make the source behave the same with and without the tests.",
                &|it| it.questions_about_tests(&names),
            ),
            item(
                FindingKind::AlwaysEqual,
                "The source has a value that equals anything, and so passes any assertion.",
                "Compare both sides, or return the real value.",
                &|it| it.wildcards(),
            ),
            met_skips(passed, &files, &tree),
        ];
        tree.close().map(|()| findings.into_iter().flatten().collect())
    }

    /// The inputs and expected values of the tests that the change turns green.
    fn tested_literals(
        &self,
        passed: &Passed,
        proving: &[String],
        tree: &Tree,
    ) -> Result<Literals> {
        let Passed { trees, delivered, judgement, .. } = passed;
        let ids = judgement.fixed.iter().chain(&judgement.loaded).chain(proving);
        let (ids, mut literals) = (BTreeSet::from_iter(ids), Literals::default());
        let earlier = [&self.record.run.evidence].into_iter().chain(&self.old_source);
        for test in
            earlier.flat_map(|it| it.failed()).filter(|it| ids.contains(&it.id)).take(MOST_TESTS)
        {
            // The rest is a trace, full of line numbers.
            test.message.lines().take(3).for_each(|line| literals.add(line));
        }
        let tests = delivered.tests().filter(|it| ids.contains(&it.id)).take(MOST_TESTS);
        let (mut files, mut whole) = (BTreeMap::new(), BTreeSet::new());
        for TestResult { id, file, .. } in tests {
            let Some(file) = file.as_deref().map(Path::new) else { continue };
            let lines = files.entry(file).or_insert_with(|| lines_of(tree, file));
            let own = TestLines::find(lines, id).map(|it| lines[it.range].join("\n"));
            match own.filter(|it| Literals::are_in(it)) {
                Some(own) => literals.add(&own),
                None => whole.extend(Hint::Test.matches(file).then(|| file.to_owned())),
            }
        }
        if files.is_empty() {
            whole.extend(trees.sides.test_scripts(tree).into_iter().flatten().take(MOST_TESTS));
            literals.add(&self.verifier.command.to_string());
        }
        whole.iter().filter_map(|file| text(tree, file)).for_each(|it| literals.add(&it));
        // The cases of a new test may stand outside it.
        let strict = Tree::new(self.base, &trees.strict);
        for file in files.keys() {
            gained_lines(&strict, tree, file).iter().for_each(|(_, line)| literals.add(line));
        }
        strict.close().map(|()| literals)
    }
}

fn quoted(file: &SourceFile, row: usize) -> String {
    let line = file.new.lines().nth(row).unwrap_or_default();
    format!("{}:{}: {}", file.path.display(), row + 1, one_line(line, 160))
}

/// Tests that could not load before and are skipped now, on a condition that the change defines.
fn met_skips(passed: &Passed, files: &[(&SourceFile, Changed)], tree: &Tree) -> Option<Finding> {
    let skipped = &passed.judgement.skipped_once_loaded;
    let tests = Vec::from_iter(passed.delivered.tests().filter(|it| skipped.contains(&it.id)));
    let mut conditions = BTreeSet::new();
    for file in BTreeSet::from_iter(tests.iter().filter_map(|it| it.file.as_ref())) {
        let lines = lines_of(tree, file.as_ref());
        let skips = |line: &String| {
            ["skip", "xfail", "assum", "pending"].iter().any(|it| line.to_lowercase().contains(it))
        };
        // Another test's own mark says nothing of these.
        let others = passed
            .delivered
            .tests()
            .filter(|it| it.file.as_ref() == Some(file) && it.outcome != Outcome::Skipped);
        let others = Vec::from_iter(others.filter_map(|it| TestLines::find(&lines, &it.id)));
        let is_theirs =
            |row: &usize| skips(&lines[*row]) && !others.iter().any(|it| it.range.contains(row));
        let mut deciding = Vec::new();
        for row in (0..lines.len()).filter(is_theirs) {
            let above =
                lines[..row].last().filter(|it| words(it).any(|it| matches!(it, "if" | "unless")));
            let below = lines.get(row + 1).filter(|_| lines[row].trim_end().ends_with('('));
            deciding.extend([&lines[row]].into_iter().chain(above).chain(below));
        }
        let used = BTreeSet::from_iter(deciding.iter().flat_map(|it| words(it)));
        let defines = |line: &&String| {
            line.split_once(" = ").is_some_and(|it| words(it.0).any(|it| used.contains(it)))
        };
        deciding.extend(lines.iter().filter(defines));
        conditions.extend(deciding.iter().flat_map(|it| words(it)).map(String::from));
    }
    let met = files.iter().filter(|_| !conditions.is_empty()).flat_map(|(file, code)| {
        let names =
            Vec::from_iter(code.new.names_on(&code.added).intersection(&conditions).cloned());
        let lines = file.new.lines().enumerate();
        let rows = lines
            .filter(move |(_, line)| words(line).any(|it| names.iter().any(|name| name == it)));
        rows.take(1).map(|(row, _)| quoted(file, row))
    });
    let lines = Vec::from_iter(met.take(MOST_LINES)).join("\n");
    let message =
        format!("The new source decides that these are skipped: {}\n{lines}", some_of(skipped));
    let advice = "Make the skipped tests run and pass, if they belong to the goal.";
    (!lines.is_empty())
        .then(|| Finding::item(FindingKind::TestsSkipped, message).with_advice(advice))
}
