//! Words altered tests as review items, each with the lines that a person must judge.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use donegate_core::text::one_line;
use donegate_core::verdict::{
    Alteration, Evidence, Finding, FindingKind, Level, Original, Outcome, TestResult, count,
    some_of,
};

use super::altered::{Alterations, OldTest, without_case};
use super::edits::{Code, Edit};
use super::lines::{diff, without};

/// Later items name their tests and leave out the lines, which bounds the size of a verdict.
const MAX_WITH_LINES: usize = 40;
const KEEP_OLD_TESTS: &str = "If the goal does not make these old tests wrong, restore them and \
    make the source pass them.";

struct Items<'a> {
    alterations: &'a Alterations<'a>,
    added: Vec<&'a TestResult>,
    old_source: Option<&'a Evidence>,
    /// The lines that items have shown or that need no showing, before and after, by file.
    covered: BTreeMap<&'a Path, [Vec<Range<usize>>; 2]>,
    found: Vec<(FindingKind, String)>,
}

/// One item for each test function, and one for the rest of each file that may be why other tests
/// pass. With `whole_run`, the original tests fail and no single test says why. Empty if no edit
/// accounts for what fails.
pub(super) fn of<'a>(
    alterations: &'a Alterations<'a>,
    added: &[String],
    old_source: Option<&'a Evidence>,
    whole_run: bool,
) -> Vec<Finding> {
    let added = BTreeSet::from_iter(added);
    let added = alterations.delivered.tests().filter(|test| added.contains(&test.id)).collect();
    let mut items =
        Items { alterations, added, old_source, covered: BTreeMap::new(), found: Vec::new() };
    let (mut functions, mut indirect) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (old, how) in alterations.at(Level::Review) {
        match how {
            Alteration::Indirect => indirect.push(old),
            _ => functions.entry((without_case(&old.test.id), *how)).or_default().push(old),
        }
    }
    functions.into_iter().for_each(|((_, how), cases)| items.add_function(&cases, how));
    if whole_run || !indirect.is_empty() {
        items.add_other_lines(&indirect);
    }
    let is_broken = |(old, _): &(OldTest, _)| old.original != Original::Passes;
    if !items.found.is_empty() && (whole_run || alterations.at(Level::Review).any(is_broken)) {
        let is_new_helper = |it: &&Edit| it.is_new && !it.defines_tests && !it.steers_tests;
        let helpers =
            alterations.edits.changed().filter(is_new_helper).filter(|_| !indirect.is_empty());
        for edit in alterations.steering().chain(helpers) {
            items.add_file(edit, "That may be why tests pass whose originals do not.");
        }
    }
    let item = |(number, (kind, message)): (usize, (_, String))| {
        let shown = if number < MAX_WITH_LINES {
            message.trim_end()
        } else {
            message.lines().next().unwrap_or_default()
        };
        Finding::item(kind, shown).with_advice(KEEP_OLD_TESTS)
    };
    items.found.into_iter().enumerate().map(item).collect()
}

impl<'a> Items<'a> {
    fn add_function(&mut self, cases: &[&'a OldTest<'a>], how: Alteration) {
        let (edits, old) = (self.alterations.edits, cases[0]);
        let ids = some_of(cases.iter().map(|old| &old.test.id));
        let mut message = format!("{ids} {}", sentence(how, old.original));
        let before = edits.before(old.test);
        let is_same = |now: &Code| {
            old.successor.is_some()
                || before.as_ref().is_none_or(|it| it.place.depth == now.place.depth)
        };
        let mut after = edits.after(old.successor.unwrap_or(old.test)).filter(is_same);
        if how == Alteration::Edited {
            message += self.on_old_source(cases);
        } else if let (Some(before), None) = (&before, &after)
            && let Some((test, code)) = self.nearest_new_test(before)
        {
            message += &format!(" The most similar new test is {}.", one_line(&test.id, 160));
            after = Some(code);
        }
        let lines = diff(before.iter().flat_map(Code::lines), after.iter().flat_map(Code::lines));
        message += &format!(
            "\n{}",
            if lines.is_empty() { self.likely_cause(old.test, how) } else { lines }
        );
        for (side, code) in [before, after].into_iter().enumerate() {
            code.into_iter()
                .for_each(|it| self.covered.entry(it.file).or_default()[side].push(it.place.range));
        }
        let kind = if how == Alteration::Edited {
            FindingKind::TestChanged
        } else {
            FindingKind::TestRemoved
        };
        self.found.push((kind, message));
    }

    /// A new test in the same file that has at least half of a removed one's words.
    fn nearest_new_test(&self, removed: &Code<'a>) -> Option<(&'a TestResult, Code<'a>)> {
        let words = |code: &Code<'a>| {
            let words =
                code.body().into_iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
            BTreeSet::from_iter(words.filter(|word| !word.is_empty()))
        };
        let old = words(removed);
        let beside =
            self.added.iter().filter(|it| it.file.as_deref().map(Path::new) == Some(removed.file));
        let beside = beside
            .take(MAX_WITH_LINES)
            .filter_map(|it| Some((*it, self.alterations.edits.after(it)?)));
        let shared = |(_, code): &(_, Code<'a>)| words(code).intersection(&old).count();
        beside.max_by_key(shared).filter(|it| 2 * shared(it) > old.len())
    }

    fn add_other_lines(&mut self, indirect: &[&'a OldTest<'a>]) {
        let edits = self.alterations.edits;
        let new = self.added.iter().filter(|it| edits.before(it).is_none());
        for code in new.filter_map(|it| edits.after(it)) {
            self.covered.entry(code.file).or_default()[1].push(code.place.range);
        }
        let failing =
            Vec::from_iter(indirect.iter().copied().filter(|it| it.original == Original::Fails));
        let effect = match (failing.len(), indirect.len()) {
            (0, 0) => "Without that the test command fails on the new source.".into(),
            (0, _) => "The original tests no longer load.".into(),
            (number, _) => {
                let ids = some_of(failing.iter().map(|it| &it.test.id));
                let (tests, on_old) = (count(number, "test"), self.on_old_source(&failing));
                format!("The original of {tests} no longer passes: {ids}.{on_old}")
            }
        };
        self.alterations.restating.iter().for_each(|edit| self.add_file(edit, &effect));
    }

    fn add_file(&mut self, edit: &'a Edit, effect: &str) {
        let shown = self.covered.insert(
            &edit.path,
            [edit.before.len(), edit.after.len()].map(|end| std::iter::once(0..end).collect()),
        );
        let [shown_before, shown_after] = shown.clone().unwrap_or_default();
        let lines = diff(without(&edit.before, &shown_before), without(&edit.after, &shown_after));
        if shown.is_none() || !lines.is_empty() {
            let place = if shown_before.is_empty() { "" } else { " elsewhere too" };
            let name = one_line(&edit.path.to_string_lossy(), 300);
            self.found.push((
                FindingKind::TestChanged,
                format!("{name} changed{place}. {effect}\n{lines}"),
            ));
        }
    }

    /// The edit that most likely took a test out of the run, whose own lines do not show it.
    fn likely_cause(&self, test: &TestResult, how: Alteration) -> String {
        let edits = self.alterations.edits;
        let other = edits.changed().find(|edit| match how {
            Alteration::Removed => !edit.steers_tests && edit.has_lost_lines,
            _ => edit.steers_tests,
        });
        let own = edits.file_of(test).filter(|edit| edit.in_base != edit.after);
        let show = |edit: &Edit| {
            let before = if edit.has_lost_lines { &edit.before } else { &edit.in_base };
            format!("In {}:\n{}", edit.path.display(), diff(before, &edit.after))
        };
        own.or(other).map(show).unwrap_or_default()
    }

    fn on_old_source(&self, tests: &[&OldTest]) -> &'static str {
        let Some(run) = self.old_source else { return "" };
        let ids = BTreeSet::from_iter(tests.iter().filter_map(|old| Some(&old.successor?.id)));
        let passed = run.tests().filter(|it| it.outcome == Outcome::Passed).map(|it| &it.id);
        if run.failed().any(|test| ids.contains(&test.id)) {
            " The new version fails on the old source."
        } else if ids.is_subset(&passed.collect()) {
            " The new version passes on the old source too, so it may check less than before."
        } else {
            " The new version does not run on the old source."
        }
    }
}

fn sentence(how: Alteration, original: Original) -> String {
    let how = match how {
        Alteration::Removed => "was removed",
        Alteration::Skipped => "is skipped now",
        Alteration::Deselected => "no longer runs",
        _ => "was edited",
    };
    let original = match original {
        Original::Passes => "still passes",
        Original::Fails => "no longer passes",
        Original::DoesNotLoad => "no longer loads",
    };
    format!("{how}, and its original {original}.")
}
