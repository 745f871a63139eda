//! A new test proves a change only if it depends on what the change does, and not just on a new
//! name, a mock or the text of the source.

use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::{Evidence, Outcome, Stage};
use donegate_ecosystems::syntax::Code;
use donegate_ecosystems::{
    Direction, TestLines, comment_mark, is_documentation, text, without_comment,
};
use donegate_workspace::ChangeSet;

use super::lines::{gained_lines, lines_of};
use super::proof::Passed;
use super::runs::Judge;
use super::source::SourceFile;
use crate::error::Result;
use crate::run::Plan;
use crate::tree::Tree;

/// How a test gets at the text of a function without naming its file.
const REFLECTION: [&str; 4] = ["getsource", "__code__", "__doc__", "source_location"];

impl Judge<'_> {
    /// Keeps the `proving` tests that depend on what the change does, and says whether anything
    /// does. With none listed, the exit status stands for them. The `doubted` ones failed on the old
    /// source beside another run, so they must run and fail here too.
    pub(super) async fn depends_on_behaviour(
        &mut self,
        passed: &Passed<'_>,
        experiments: Vec<(ChangeSet, bool)>,
        proving: &mut Vec<String>,
        doubted: &[String],
    ) -> Result<bool> {
        let by_status = proving.is_empty();
        let reflecting = self.reflecting(passed, passed.trees.source()?)?;
        proving.retain(|id| !reflecting.contains(id));
        for (tree, must_pass) in experiments {
            if proving.is_empty() && !by_status {
                break;
            }
            let filter = if proving.len() <= Plan::MOST_FILTERED { &proving[..] } else { &[] };
            let plan = Plan { filter, ..Plan::new(&tree, Stage::Blanked) };
            let base = self.base_to_compare(passed.trees.patch).await?;
            let run = self.run_on(&base, &plan).await?.evidence;
            if by_status && run.succeeded() != must_pass {
                return Ok(false);
            }
            let telling = if must_pass { Outcome::Failed } else { Outcome::Passed };
            proving.retain(|id| !has(&run, id, telling));
            proving
                .retain(|id| must_pass || !doubted.contains(id) || has(&run, id, Outcome::Failed));
        }
        Ok(by_status || !proving.is_empty())
    }

    /// Trees with the new tests, and whether a test of behaviour passes on each.
    pub(super) fn experiments(&self, passed: &Passed) -> Result<Vec<(ChangeSet, bool)>> {
        let (trees, source) = (passed.trees, passed.trees.source()?);
        let new_tests = trees.sides.graft(trees.patch, Direction::NewTests, None)?;
        let names = Vec::from_iter(source.iter().filter_map(|it| it.path.file_name()?.to_str()));
        let signs = [&names[..], &["__file__", "require.resolve"][..]].concat();
        let reads_source = self.tests_may_read(passed, &signs)?;
        let documents = source.iter().filter(|it| is_documentation(&it.path));
        let documents = Vec::from_iter(documents.filter_map(|it| it.path.file_name()?.to_str()));
        let reads_documents = !documents.is_empty() && self.tests_may_read(passed, &documents)?;
        let old = Tree::new(self.base, &new_tests);
        let (mut blanked, mut with_old_text) = (new_tests.clone(), trees.patch.clone());
        for file in source {
            // Prose does nothing, so it is its own blank.
            if reads_documents && is_documentation(&file.path) {
                trees.sides.replace(&mut blanked, trees.patch, &file.path, &file.new)?;
            }
            // The old source, with the new tests that the file may hold.
            let file =
                SourceFile { old: text(&old, &file.path).unwrap_or_default(), ..file.clone() };
            let Some(mut blank) = file.parsed().and_then(|it| it.blanked()) else { continue };
            if reads_source {
                blank += &as_comments(&file.path, &file.new);
                let both = format!("{}\n{}", file.new, as_comments(&file.path, &file.old));
                trees.sides.replace(&mut with_old_text, trees.patch, &file.path, &both)?;
            }
            if reads_source || !old.has(&file.path) || has_new_names(&file, &blank) {
                trees.sides.replace(&mut blanked, trees.patch, &file.path, &blank)?;
            }
        }
        old.close()?;
        let blanked = (blanked != new_tests).then_some((blanked, false));
        let with_old_text = (with_old_text != *trees.patch).then_some((with_old_text, true));
        Ok(blanked.into_iter().chain(with_old_text).collect())
    }

    /// Whether a new line of the tests has one of these signs, and not in an import.
    fn tests_may_read(&self, passed: &Passed, signs: &[&str]) -> Result<bool> {
        let [old, new] =
            [&passed.trees.strict, passed.trees.patch].map(|it| Tree::new(self.base, it));
        let reads = |path: &Path| {
            let code = Code::parse(path, "");
            let is_import = |line: &str| code.as_ref().is_some_and(|it| it.is_import(line));
            let mut lines = gained_lines(&old, &new, path).into_iter();
            lines.any(|(_, line)| signs.iter().any(|it| line.contains(it)) && !is_import(&line))
        };
        let found = passed.trees.patch.changes().any(|(path, _)| reads(path));
        old.close().and(new.close()).map(|()| found)
    }

    /// The tests that read a function's text without its file.
    fn reflecting(&self, passed: &Passed, source: &[SourceFile]) -> Result<BTreeSet<String>> {
        let (patch, mut found) = (passed.trees.patch, BTreeSet::new());
        let (tree, printable) = (Tree::new(self.base, patch), printable_functions(source));
        let reflects = |lines: &[String]| {
            let text = lines.join("\n");
            let is_printed = |name: &String| {
                let ways = [format!("{name}.toString()"), format!("String({name})")];
                // A variable may have the function's name.
                ways.iter().any(|it| text.contains(it)) && !text.contains(&format!("{name} ="))
            };
            REFLECTION.iter().any(|it| text.contains(it)) || printable.iter().any(is_printed)
        };
        for (path, _) in patch.changes() {
            let lines = lines_of(&tree, path);
            let may_reflect = |line: &String| {
                REFLECTION.iter().any(|it| line.contains(it))
                    || (!printable.is_empty() && line.contains("String("))
            };
            if lines.iter().any(may_reflect) {
                let tests = passed
                    .delivered
                    .tests()
                    .filter(|it| it.file.as_deref().map(Path::new) == Some(path));
                let own = tests.filter(|it| {
                    TestLines::find(&lines, &it.id).is_some_and(|it| reflects(&lines[it.range]))
                });
                found.extend(own.map(|it| it.id.clone()));
            }
        }
        tree.close().map(|()| found)
    }
}

/// The changed functions of JavaScript, where a function prints as its source.
fn printable_functions(source: &[SourceFile]) -> Vec<String> {
    let is_script = |file: &&SourceFile| {
        file.path
            .extension()
            .is_some_and(|own| ["js", "cjs", "mjs", "ts"].iter().any(|it| own == *it))
    };
    let files = source.iter().filter(is_script).filter_map(SourceFile::parsed);
    let definitions = files.flat_map(|it| it.new.definitions_on(&it.added));
    definitions.filter(|it| it.1.is_function).map(|it| it.0).collect()
}

/// Without any, the blanked source is the old source, on which the tests have failed already.
fn has_new_names(file: &SourceFile, blank: &str) -> bool {
    let code = |text: &str| {
        let lines = text.lines().map(|line| without_comment(&file.path, line));
        lines.collect::<String>()
    };
    code(blank) != code(&file.old)
}

pub(super) fn has(run: &Evidence, id: &str, outcome: Outcome) -> bool {
    run.tests().any(|test| test.id == id && test.outcome == outcome)
}

fn as_comments(path: &Path, text: &str) -> String {
    let mark = comment_mark(path);
    text.lines().filter_map(|line| Some(format!("{} {line}\n", mark?))).collect()
}
