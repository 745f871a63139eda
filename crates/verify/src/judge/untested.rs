//! The changed lines that no test runs. A mark that is reached proves that its lines run. One that
//! is not proves the opposite only if the marked source passed all that the delivered source did.

use std::collections::BTreeSet;
use std::path::PathBuf;

use donegate_core::verdict::{Evidence, FileLines, LineCounts, Stage, Verification, some_of};
use donegate_ecosystems::syntax::Marked;
use donegate_ecosystems::without_comment;
use donegate_workspace::ChangeSet;

use super::narrow::narrowing;
use super::runs::Judge;
use super::source::SourceFile;
use super::strength::{Subject, limit_with_marks, measured, weak};
use super::{LISTED, Trees};
use crate::error::Result;
use crate::run::{Guess, Plan};
use crate::sides::Sides;

/// How many lines of one file an event holds.
const MOST_LINES: usize = 1000;

const NO_MARK: &str = "since donegate cannot trace this kind of code";
const NO_RUN: &str = "since the tests did not all pass on a copy of the source with marks in it, as \
    when the test command also checks formatting";

impl Judge<'_> {
    /// Also takes the untested lines out of the subject's added ones.
    pub(super) async fn find_untested(
        &mut self,
        subject: &mut Subject,
        verification: &mut Verification,
    ) -> Result<()> {
        let (marked, files) = mark_all(&subject.source);
        let total = marked.iter().map(|it| it.marks.len()).sum();
        let tree = Sides::new(self.verifier, self.base, &[]).with_files(&subject.patch, &files)?;
        let (reached, is_whole) = self.reach(subject, &tree, total).await?;

        let (mut counts, mut number) = (LineCounts::default(), 0_usize);
        let (mut without_mark, mut without_run) = (Vec::new(), Vec::new());
        for (file, Marked { marks, unmarked, .. }) in subject.source.iter_mut().zip(marked) {
            let (mut ran, mut missed) = (BTreeSet::<usize>::new(), BTreeSet::<usize>::new());
            for rows in marks {
                let side = if reached.contains(&number) { &mut ran } else { &mut missed };
                side.extend(rows);
                number += 1;
            }
            let unknown = &unmarked - &missed;
            counts.ran += ran.difference(&missed).filter(|row| !unknown.contains(*row)).count();
            counts.unmeasured += unknown.len();
            without_mark.extend(lines(file, &unknown));
            if is_whole {
                counts.untested += missed.len();
                verification.untested.extend(lines(file, &missed));
                file.added.retain(|row| !missed.contains(row));
            } else {
                counts.unmeasured += missed.len();
                without_run.extend(lines(file, &missed));
            }
        }
        verification.untested.truncate(LISTED);
        verification.changed_lines = Some(counts);
        for (files, why) in [(without_mark, NO_MARK), (without_run, NO_RUN)] {
            if !files.is_empty() {
                let files = some_of(files.iter().map(ToString::to_string));
                let message = format!("Whether a test runs these lines is unknown, {why}: {files}");
                verification.notes.push(weak(message));
            }
        }
        Ok(())
    }

    /// The marks of `tree` that the tests reach, and whether they can reach no others.
    async fn reach(
        &mut self,
        subject: &Subject,
        tree: &ChangeSet,
        total: usize,
    ) -> Result<(BTreeSet<usize>, bool)> {
        let Subject { delivered, took, own_tests, .. } = subject;
        let mut known = self.few_on_marked.take().filter(|it| it.0 == *tree).map(|it| it.1);
        // The change's own tests often reach every mark, and then the rest need not run.
        let own = narrowing(own_tests, delivered);
        let (mut filter, mut reached) = (&own[..], BTreeSet::<usize>::new());
        while reached.range(..total).count() < total {
            let plan = Plan { filter, ..Plan::new(tree, Stage::Marked) };
            let (trial, is_last) = match known.take() {
                Some(trial) => (trial, false),
                None => (self.trial(&plan, limit_with_marks(*took)).await?, filter.is_empty()),
            };
            reached.extend(trial.marks);
            let is_whole = passes_as_much(&trial.evidence, delivered);
            if is_whole || is_last {
                return Ok((reached, is_whole));
            }
            filter = &[];
        }
        Ok((reached, true))
    }
}

impl Trees<'_> {
    /// The change with marks in its source.
    pub(super) fn marked(&self) -> Result<ChangeSet> {
        self.sides.with_files(self.patch, &mark_all(&measured(self)?).1)
    }

    /// The first run that `find_untested` will ask for, if `filter` is right.
    pub(super) fn marked_guess(&self, filter: &[String]) -> Option<Guess> {
        let tree = self.marked().ok().filter(|it| it != self.patch)?;
        Some(Guess::of(Plan { filter, ..Plan::new(&tree, Stage::Marked) }))
    }
}

/// The marks of each file, numbered through them all, and the new text of those that have any.
fn mark_all(source: &[SourceFile]) -> (Vec<Marked>, Vec<(PathBuf, String)>) {
    let (mut all, mut files, mut total) = (Vec::new(), Vec::new(), 0);
    for file in source {
        let marked = mark(file, total);
        files.extend((!marked.marks.is_empty()).then(|| (file.path.clone(), marked.text.clone())));
        total += marked.marks.len();
        all.push(marked);
    }
    (all, files)
}

fn mark(file: &SourceFile, first: usize) -> Marked {
    file.parsed().map(|it| it.marked(first)).unwrap_or_else(|| {
        let rows = file.new.lines().enumerate().filter(|(row, line)| {
            file.added.contains(row)
                && without_comment(&file.path, line).contains(char::is_alphanumeric)
        });
        Marked { unmarked: rows.map(|(row, _)| row).collect(), ..Marked::default() }
    })
}

/// Where tests are reported, the exit status is left aside: marks can upset a coverage threshold.
fn passes_as_much(run: &Evidence, delivered: &Evidence) -> bool {
    match delivered.counts().passed {
        0 => run.ending == delivered.ending,
        passed => run.counts().passed >= passed,
    }
}

fn lines(file: &SourceFile, rows: &BTreeSet<usize>) -> Option<FileLines> {
    let lines = Vec::from_iter(rows.iter().take(MOST_LINES).map(|row| row + 1));
    (!lines.is_empty()).then(|| FileLines { path: file.path.to_string_lossy().into(), lines })
}
