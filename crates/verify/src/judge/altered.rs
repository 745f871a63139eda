//! What a change has done to each old test. `Alteration::level` is the rule; this file gathers its
//! facts, and `items` words them for a person.

use std::collections::BTreeSet;

use donegate_core::verdict::{
    Alteration, Evidence, Finding, FindingKind, Level, Original, Outcome, TestResult, some_of,
};

use super::edits::{Edit, Edits};

/// An old test whose original or delivered version does not pass.
pub(super) struct OldTest<'a> {
    pub test: &'a TestResult,
    pub original: Original,
    pub is_target: bool,
    /// The delivered test with its id, or that has taken its place.
    pub successor: Option<&'a TestResult>,
}

pub(super) struct Alterations<'a> {
    pub edits: &'a Edits,
    pub delivered: &'a Evidence,
    /// The edits that could honestly be why a broken test passes again.
    pub restating: Vec<&'a Edit>,
    tests: Vec<(OldTest<'a>, Alteration)>,
}

impl<'a> Alterations<'a> {
    pub(super) fn of(edits: &'a Edits, delivered: &'a Evidence, old: Vec<OldTest<'a>>) -> Self {
        let broken = old.iter().filter(|it| it.original != Original::Passes);
        let broken =
            BTreeSet::from_iter(broken.filter_map(|it| Some(&edits.file_of(it.test)?.path)));
        let restates =
            |it: &&Edit| it.may_restate_a_test(broken.is_empty() || broken.contains(&it.path));
        let restating = edits.changed().filter(restates).collect();
        let mut all = Self { edits, delivered, restating, tests: Vec::new() };
        let running = BTreeSet::from_iter(delivered.tests().map(|it| without_case(&it.id)));
        for old in old {
            let alteration = match old.successor {
                Some(now) if now.outcome != Outcome::Passed => Alteration::Skipped,
                Some(now) => match edits.before(old.test).zip(edits.after(now)) {
                    Some((was, now)) if was.lines() != now.lines() => Alteration::Edited,
                    _ if all.restating.is_empty() => Alteration::Untouched,
                    _ => Alteration::Indirect,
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
                    && edits.has_lost(&was)
            }
            // A case of a table, a doc test or a generated test has no lines under its own name.
            None => {
                let is_in_source = |own: &Edit| own.in_base != own.before && own.has_lost_source();
                edits.changed().any(|it| !it.steers_tests && it.has_lost_lines)
                    || edits.file_of(test).is_some_and(is_in_source)
            }
        }
    }

    pub(super) fn at(&self, level: Level) -> impl Iterator<Item = &(OldTest<'a>, Alteration)> {
        let tests = self.tests.iter();
        tests.filter(move |(old, how)| how.level(old.original, old.is_target) == Some(level))
    }

    /// The changed settings and set-up code that cannot honestly restate a test.
    pub(super) fn steering(&self) -> impl Iterator<Item = &'a Edit> {
        let restates = |edit: &Edit| self.restating.iter().any(|it| it.path == edit.path);
        self.edits.changed().filter(move |it| it.steers_tests && !restates(it))
    }

    /// The ids of the delivered tests that pass again through no edit to their own lines.
    pub(super) fn indirect(&self) -> BTreeSet<&'a String> {
        let tests = self.at(Level::Review).filter(|(_, how)| *how == Alteration::Indirect);
        tests.filter_map(|(old, _)| Some(&old.successor?.id)).collect()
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
}

/// The id of the function that a parametrised test or a subtest belongs to.
pub(super) fn without_case(id: &str) -> &str {
    let name = id.find("::").unwrap_or(0);
    let is_title = id[name..].contains(" > ");
    let case =
        id[name..].find(['[', '/']).filter(|at| !is_title && !id[name..name + at].contains(' '));
    &id[..case.map_or(id.len(), |at| name + at)]
}
