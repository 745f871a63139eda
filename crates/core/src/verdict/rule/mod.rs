//! The rule: what passed still passes, the targets pass, and nothing new fails.

mod outcomes;
mod recovery;
mod run;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::pairing::{Pairs, best_first};
use super::{Evidence, Judgement, LoadError, Outcome, TestResult, Variation};

/// The requirements that an earlier test run (`before`) sets for a later one.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub before: &'a Evidence,
    /// If empty, every earlier failure is a target.
    pub must_pass: &'a [String],
    /// No earlier failure is a target, but for those in `must_pass`.
    pub refactor: bool,
    /// The ids of tests, and the scopes of load errors, that may fail whatever they did before.
    pub excused: &'a BTreeSet<String>,
    pub variation: &'a Variation,
    /// The tests that the task may alter or remove.
    pub may_change: &'a (dyn Fn(&TestResult) -> bool + Sync),
}

/// Which version of the tests ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The tests as the change delivers them. The originals are judged in another run.
    Delivered,
    /// The original tests. The delivered ones are judged in another run.
    Originals,
    /// The change touches no test, so one run serves as both.
    Both,
}

/// Ordered from the most demanding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Required {
    Pass,
    NotFail,
    None,
}

impl Rule<'_> {
    pub fn judge(&self, after: &Evidence, reading: Reading) -> Judgement {
        let mut judgement = Judgement::default();
        self.judge_controls(after, &mut judgement);
        self.judge_loading(after, &mut judgement);
        self.judge_tests(after, reading, &mut judgement);
        if judgement.holds() && reading != Reading::Originals {
            self.judge_named(after, &mut judgement);
        }
        self.judge_run(after, reading, &mut judgement);
        judgement.findings.sort_by_key(|finding| finding.kind);
        judgement
    }

    /// The earlier failures that the change must fix.
    pub fn targets(&self) -> impl Iterator<Item = &TestResult> {
        self.before.failed().filter(|test| self.required(test) == Required::Pass)
    }

    pub fn tolerates(&self, error: &LoadError) -> bool {
        let old = || self.before.errors().any(|old| old.scope == error.scope);
        self.excused.contains(&error.scope) || (self.is_lenient() && old())
    }

    /// Whether the earlier run has a failure whose fix would show that the change did something.
    pub fn has_target(&self) -> bool {
        let unseen = |entry: &String| !self.before.tests().any(|test| test.is_named_by(entry));
        self.targets().next().is_some()
            || self.command_is_target()
            || (!self.before.is_whole()
                && (!self.is_lenient() || self.must_pass.iter().any(unseen)))
    }

    /// Whether the command failed although no test did. Finding no tests does not count.
    pub fn command_is_target(&self) -> bool {
        let before = self.before;
        let found_none = before.is_whole() && before.tests().next().is_none();
        !self.is_lenient() && !before.succeeded() && before.failed().next().is_none() && !found_none
    }

    /// Whether a target still stands that no failed test shows: the command itself, a file that did
    /// not load, or a test that a broken run never reached.
    pub fn has_unmet_run(&self, after: &Evidence) -> bool {
        let passed = after.tests().filter(|it| it.outcome == Outcome::Passed);
        let passed = BTreeSet::from_iter(passed.map(|it| &it.id));
        (self.command_is_target() && !after.succeeded())
            || (!after.is_whole() && self.targets().any(|it| !passed.contains(&it.id)))
            || (!self.is_lenient() && !self.before.is_whole() && !after.is_whole())
    }

    /// The new or edited tests that pass as `delivered`, and not on the old source. `renamed` has
    /// the former id of each test that its lines, and not its id, show to be an old one.
    pub fn proving(
        &self,
        originals: &Evidence,
        delivered: &Evidence,
        on_old_source: &Evidence,
        renamed: &BTreeMap<String, String>,
        is_edited: &dyn Fn(&TestResult) -> bool,
    ) -> Vec<String> {
        let earlier = best_first(originals.tests());
        let pairs = Pairs::new(&earlier, delivered, self.variation, |_| true);
        let paired = earlier.iter().zip(&pairs.found);
        let mut former =
            BTreeMap::from_iter(paired.filter_map(|(was, now)| Some((&(*now)?.id, &was.id))));
        for test in &pairs.unmatched {
            former.remove(&test.id);
        }
        former.extend(renamed);
        let sound = self.before.tests().filter(|test| test.outcome != Outcome::Failed);
        let sound = BTreeSet::from_iter(sound.map(|test| &test.id));
        let passing = Vec::from_iter(delivered.tests().filter(|it| it.outcome == Outcome::Passed));
        let on_old = Pairs::new(&passing, on_old_source, self.variation, |_| false).found;
        let proves = |(test, old): &(&&TestResult, Option<&TestResult>)| {
            let former = former.get(&test.id);
            let fails = match old {
                Some(old) => old.outcome == Outcome::Failed,
                None => on_old_source.could_not_load(test) && (former.is_none() || is_edited(test)),
            };
            fails && former.is_none_or(|id| sound.contains(id)) && !self.is_excused(test)
        };
        passing.iter().zip(on_old).filter(proves).map(|(test, _)| test.id.clone()).collect()
    }

    fn is_lenient(&self) -> bool {
        self.refactor || !self.must_pass.is_empty()
    }

    fn is_named(&self, test: &TestResult) -> bool {
        self.must_pass.iter().any(|entry| test.is_named_by(entry))
    }

    fn is_excused(&self, test: &TestResult) -> bool {
        self.excused.contains(&test.id)
            || (self.variation.flaky.contains(&test.id) && !self.is_named(test))
    }

    fn required(&self, test: &TestResult) -> Required {
        match test.outcome {
            _ if self.is_excused(test) => Required::None,
            Outcome::Passed => Required::Pass,
            Outcome::Failed if self.is_named(test) || !self.is_lenient() => Required::Pass,
            Outcome::Failed => Required::None,
            Outcome::Skipped | Outcome::PassedUnexpectedly => Required::NotFail,
        }
    }
}
