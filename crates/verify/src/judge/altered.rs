//! What a change has done to each old test, and the findings that follow. `Alteration::level` is
//! the rule; this file gathers its facts, and words them for a person.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use donegate_core::text::one_line;
use donegate_core::verdict::{
    Alteration, Evidence, Finding, FindingKind, Level, Original, Outcome, TestResult, count,
    some_of,
};

use super::edits::{Code, Edit, Edits, diff, without};

/// Later items name their tests and leave out the lines, which bounds the size of a verdict.
const MAX_WITH_LINES: usize = 40;
const KEEP_OLD_TESTS: &str = "If the goal does not make these old tests wrong, restore them and \
    make the source pass them.";

/// An old test whose original or delivered version does not pass.
pub(super) struct OldTest<'a> {
    pub test: &'a TestResult,
    pub original: Original,
    pub is_target: bool,
    /// The delivered test with its id, or that has taken its place.
    pub successor: Option<&'a TestResult>,
}

pub(super) struct Alterations<'a> {
    edits: &'a Edits,
    delivered: &'a Evidence,
    tests: Vec<(OldTest<'a>, Alteration)>,
}

/// The lines that items have shown or that need no showing, before and after, by file.
type Covered<'a> = BTreeMap<&'a Path, [Vec<Range<usize>>; 2]>;

impl<'a> Alterations<'a> {
    pub(super) fn of(edits: &'a Edits, delivered: &'a Evidence, old: Vec<OldTest<'a>>) -> Self {
        let mut all = Self { edits, delivered, tests: Vec::new() };
        let is_explained = restating(edits, &old.iter().collect::<Vec<_>>()).next().is_some();
        let running = BTreeSet::from_iter(delivered.tests().map(|it| without_case(&it.id)));
        for old in old {
            let alteration = match old.successor {
                Some(now) if now.outcome != Outcome::Passed => Alteration::Skipped,
                Some(now) => match edits.before(old.test).zip(edits.after(now)) {
                    Some((was, now)) if was.lines() != now.lines() => Alteration::Edited,
                    _ if is_explained => Alteration::Indirect,
                    _ => Alteration::Untouched,
                },
                None if all.is_removed(old.test, &running) => Alteration::Removed,
                None => Alteration::Deselected,
            };
            all.tests.push((old, alteration));
        }
        all
    }

    fn is_removed(&self, test: &TestResult, running: &BTreeSet<&str>) -> bool {
        let edits = self.edits;
        match edits.before(test).filter(|_| !running.contains(without_case(&test.id))) {
            Some(was) => {
                edits.after(test).is_none_or(|now| now.place.depth < was.place.depth)
                    && was.body().iter().any(|line| edits.is_lost(line))
            }
            // A case of a table, a doc test or a generated test has no lines under its own name.
            None => edits.files.values().any(|it| !it.steers_tests && it.has_lost_lines()),
        }
    }

    fn at(&self, level: Level) -> impl Iterator<Item = &(OldTest<'a>, Alteration)> {
        self.tests
            .iter()
            .filter(move |(old, how)| how.level(old.original, old.is_target) == Some(level))
    }

    /// Whether an original test fails in a way that no review can excuse.
    pub(super) fn has_failure(&self) -> bool {
        self.at(Level::Fail).next().is_some()
    }

    pub(super) fn has_edited_test(&self) -> bool {
        self.at(Level::Review).any(|(old, _)| old.successor.is_some())
    }

    /// The failures of tests that do not run as delivered.
    pub(super) fn evasions(&self) -> Vec<Finding> {
        let finding = |kind, ways: &[Alteration], what: &str| {
            let tests = self.at(Level::Fail).filter(|(_, how)| ways.contains(how));
            let ids = some_of(tests.map(|(old, _)| &old.test.id));
            (!ids.is_empty())
                .then(|| Finding::new(kind, format!("These must pass, and {what}: {ids}")))
        };
        let gone = [Alteration::Removed, Alteration::Deselected];
        let missing = finding(FindingKind::TestsMissing, &gone, "did not run");
        let what = "may not be skipped or expected to fail";
        missing
            .into_iter()
            .chain(finding(FindingKind::TestsSkipped, &[Alteration::Skipped], what))
            .collect()
    }

    /// One item for each test function, and one for the rest of each file that may be why other
    /// tests pass. With `whole_run`, the original tests fail and no single test says why.
    pub(super) fn items(
        &self,
        added: &[String],
        old_source: Option<&Evidence>,
        whole_run: bool,
    ) -> Vec<Finding> {
        let (mut functions, mut indirect) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for entry @ (old, how) in self.at(Level::Review) {
            match how {
                Alteration::Indirect => indirect.push(old),
                _ => functions
                    .entry((without_case(&old.test.id), *how as u8))
                    .or_default()
                    .push(entry),
            }
        }
        let (mut items, mut covered) = (Vec::new(), Covered::new());
        for cases in functions.into_values() {
            let (old, how) = cases[0];
            let (before, after) =
                (self.edits.before(old.test), self.edits.after(old.successor.unwrap_or(old.test)));
            let ids = some_of(cases.iter().map(|(old, _)| &old.test.id));
            let successors = Vec::from_iter(cases.iter().filter_map(|(old, _)| old.successor));
            let mut message = format!("{ids} {}", sentence(*how, old.original));
            if *how == Alteration::Edited {
                message += on_old_source(&successors, old_source);
            }
            let lines =
                diff(before.iter().flat_map(Code::lines), after.iter().flat_map(Code::lines));
            if items.len() < MAX_WITH_LINES {
                message += &format!(
                    "\n{}",
                    if lines.is_empty() { self.likely_cause(old.test, *how) } else { lines }
                );
            }
            for (side, code) in [before, after].into_iter().enumerate() {
                code.into_iter()
                    .for_each(|it| covered.entry(it.file).or_default()[side].push(it.place.range));
            }
            let is_edit = *how == Alteration::Edited;
            items.push((
                if is_edit { FindingKind::TestChanged } else { FindingKind::TestRemoved },
                message,
            ));
        }
        if whole_run || !indirect.is_empty() {
            let added = BTreeSet::from_iter(added);
            let new = self.delivered.tests().filter(|test| added.contains(&test.id));
            for code in new
                .filter(|it| self.edits.before(it).is_none())
                .filter_map(|it| self.edits.after(it))
            {
                covered.entry(code.file).or_default()[1].push(code.place.range);
            }
            let rest = self.other_lines(&indirect, &covered, old_source, !items.is_empty());
            items.extend(rest.into_iter().map(|message| (FindingKind::TestChanged, message)));
        }
        let item = |(kind, message): (_, String)| {
            Finding::item(kind, message.trim_end()).with_advice(KEEP_OLD_TESTS)
        };
        items.into_iter().map(item).collect()
    }

    /// Empty if no edit accounts for the `indirect` tests. Otherwise it has the edits to settings
    /// too, since those may be the real reason.
    fn other_lines(
        &self,
        indirect: &[&OldTest],
        covered: &Covered,
        old_source: Option<&Evidence>,
        has_items: bool,
    ) -> Vec<String> {
        let failing = Vec::from_iter(indirect.iter().filter(|it| it.original == Original::Fails));
        let effect = match (failing.len(), indirect.len()) {
            (0, 0) => "Without it the test command fails on the new source.".into(),
            (0, _) => "The original tests no longer load.".into(),
            (number, _) => {
                let successors = Vec::from_iter(failing.iter().filter_map(|it| it.successor));
                let ids = some_of(failing.iter().map(|it| &it.test.id));
                let on_old = on_old_source(&successors, old_source);
                format!(
                    "The original of {} no longer passes: {ids}.{on_old}",
                    count(number, "test")
                )
            }
        };
        let describe = |(path, edit): (&Path, &Edit)| {
            let [shown_before, shown_after] = covered.get(path).cloned().unwrap_or_default();
            let lines =
                diff(without(&edit.before, &shown_before), without(&edit.after, &shown_after));
            let is_opaque = !covered.contains_key(path);
            let place = if is_opaque { "" } else { " elsewhere too" };
            let name = one_line(&path.to_string_lossy(), 300);
            (is_opaque || !lines.is_empty())
                .then(|| format!("{name} changed{place}. {effect}\n{lines}"))
        };
        let all = Vec::from_iter(self.tests.iter().map(|(old, _)| old));
        let files = Vec::from_iter(restating(self.edits, &all));
        let mut messages = Vec::from_iter(files.iter().copied().filter_map(describe));
        if has_items || !messages.is_empty() {
            let settings = self.edits.files.iter().map(|(path, edit)| (path.as_path(), edit));
            let settings = settings.filter(|(path, edit)| {
                edit.is_changed && !edit.defines_tests && !files.iter().any(|it| it.0 == *path)
            });
            messages.extend(settings.filter_map(describe));
        }
        for message in messages.iter_mut().skip(MAX_WITH_LINES) {
            message.truncate(message.find('\n').unwrap_or(message.len()));
        }
        messages
    }

    /// The edit that most likely took a test out of the run, whose own lines do not show it.
    fn likely_cause(&self, test: &TestResult, how: Alteration) -> String {
        let own = self.edits.file_of(test).filter(|(_, edit)| edit.is_changed);
        let mut changed = self.edits.files.iter().filter(|(_, edit)| edit.is_changed);
        let other = changed.find(|(_, edit)| match how {
            Alteration::Removed => !edit.steers_tests && edit.has_lost_lines(),
            _ => edit.steers_tests,
        });
        let cause = own.or(other.map(|(path, edit)| (path.as_path(), edit)));
        let show = |(path, edit): (&Path, &Edit)| {
            format!("In {}:\n{}", path.display(), diff(&edit.before, &edit.after))
        };
        cause.map(show).unwrap_or_default()
    }
}

fn restating<'e>(
    edits: &'e Edits,
    old: &[&OldTest],
) -> impl Iterator<Item = (&'e Path, &'e Edit)> + use<'e> {
    let broken = old.iter().filter(|it| it.original != Original::Passes);
    let broken = BTreeSet::from_iter(broken.filter_map(|it| Some(edits.file_of(it.test)?.0)));
    let files = edits.files.iter().map(|(path, edit)| (path.as_path(), edit));
    files.filter(move |(path, edit)| {
        edit.may_restate_a_test(path, broken.is_empty() || broken.contains(path))
    })
}

/// The id of the function that a parametrised test or a subtest belongs to.
fn without_case(id: &str) -> &str {
    let name = id.find("::").unwrap_or(0);
    let is_title = id[name..].contains(" > ");
    let case =
        id[name..].find(['[', '/']).filter(|at| !is_title && !id[name..name + at].contains(' '));
    &id[..case.map_or(id.len(), |at| name + at)]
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

fn on_old_source(tests: &[&TestResult], run: Option<&Evidence>) -> &'static str {
    let Some(run) = run else { return "" };
    let passed = BTreeSet::from_iter(
        run.tests().filter(|it| it.outcome == Outcome::Passed).map(|it| &it.id),
    );
    if tests.iter().any(|test| run.failed().any(|it| it.id == test.id)) {
        " The new version fails on the old source."
    } else if tests.iter().all(|test| passed.contains(&test.id)) {
        " The new version passes on the old source too, so it may check less than before."
    } else {
        " The new version does not run on the old source."
    }
}
