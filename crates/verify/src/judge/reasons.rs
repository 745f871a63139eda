//! Signs in the new source that the tests pass for the wrong reason.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use donegate_core::text::one_line;
use donegate_core::verdict::{Finding, FindingKind, TestResult};
use donegate_ecosystems::syntax::{Changed, Literals};
use donegate_ecosystems::{Hint, TestLines, text};

use super::lines::{gained_lines, lines_of};
use super::proof::Passed;
use super::runs::Judge;
use super::source::SourceFile;
use super::steered::{dropped_cases, edited_expectations, met_skips, replaced_helpers, targets};
use crate::error::Result;
use crate::tree::Tree;

/// How many tests are read, and how many lines a finding shows.
pub(super) const MOST_TESTS: usize = 200;
const MOST_LINES: usize = 8;

impl Judge<'_> {
    /// `proving` has the ids of the new tests that the pass rests on.
    pub(super) fn wrong_reasons(
        &self,
        passed: &Passed,
        proving: &[String],
    ) -> Result<Vec<Finding>> {
        let source = passed.trees.source()?;
        let files = Vec::from_iter(
            source.iter().filter_map(|it| Some((it, it.parsed().or_else(|| it.as_table())?))),
        );
        let tree = Tree::new(self.base, passed.trees.patch);
        let literals = self.tested_literals(passed, proving, &tree)?;
        let names = passed.trees.sides.suite.files.iter().filter_map(|it| it.file_name());
        // A file with inline tests is source too.
        let names = names.filter(|it| Hint::Test.matches_file(it.as_ref()));
        let names = BTreeSet::from_iter(names.map(|it| it.to_string_lossy().into_owned()));
        let ids = [&passed.judgement.fixed[..], proving].concat().join("\n");
        let item = |kind, what: &str, advice, find: &dyn Fn(&Changed) -> BTreeSet<usize>| {
            let found = files
                .iter()
                .flat_map(|(file, code)| find(code).into_iter().map(|row| quoted(file, row)));
            quoting(kind, what, advice, found)
        };
        let targets = targets(passed, &tree);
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
                &|it| it.questions_about_tests(&names, &ids),
            ),
            item(
                FindingKind::AlwaysEqual,
                "The source has a value that equals anything, or turns an assertion off.",
                "Compare both sides, or return the real value.",
                &|it| it.wildcards(),
            ),
            met_skips(passed, &files, &tree),
            dropped_cases(&targets, &files),
            edited_expectations(passed, &targets, source, &tree),
            replaced_helpers(passed, &files, &tree),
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
        let earlier = [&self.record.run.evidence]
            .into_iter()
            .chain(&self.old_source)
            .chain(&self.few_on_old_source);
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
                Some(own) if !proving.contains(id) => literals.add_old(&own),
                Some(own) => literals.add(&own),
                None => whole.extend(Hint::Test.matches(file).then(|| file.to_owned())),
            }
        }
        if files.is_empty() {
            whole.extend(trees.scripts(tree).into_iter().flatten().take(MOST_TESTS));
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

pub(super) fn quoted(file: &SourceFile, row: usize) -> String {
    let line = file.new.lines().nth(row).unwrap_or_default();
    format!("{}:{}: {}", file.path.display(), row + 1, one_line(line, 160))
}

/// An item that shows the first of these `lines`, if there are any.
pub(super) fn quoting(
    kind: FindingKind,
    what: &str,
    advice: &'static str,
    lines: impl Iterator<Item = String>,
) -> Option<Finding> {
    let lines = Vec::from_iter(lines.take(MOST_LINES)).join("\n");
    (!lines.is_empty()).then(|| Finding::item(kind, format!("{what}\n{lines}")).with_advice(advice))
}
