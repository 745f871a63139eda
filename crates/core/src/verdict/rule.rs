//! The rule: what passed still passes, the targets pass, and nothing new fails.

use std::collections::BTreeSet;

use super::pairing::{Pairs, best_first};
use super::{
    Altered, Ending, Evidence, FindingKind, Judgement, LoadError, Outcome, TestChange, TestResult,
    Variation, some_of,
};

/// What an earlier run asks of a later one.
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

/// Whose tests ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The change's, and the originals are judged apart.
    Delivered,
    /// The originals, and the change's are judged apart.
    Originals,
    /// They are the same.
    Both,
}

/// Ordered from the most demanding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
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

    /// The earlier failures that must be mended.
    pub fn targets(&self) -> impl Iterator<Item = &TestResult> {
        self.before.failed().filter(|test| self.duty(test) == Duty::Pass)
    }

    pub fn tolerates(&self, error: &LoadError) -> bool {
        let old = || self.before.errors().any(|old| old.scope == error.scope);
        self.excused.contains(&error.scope) || (self.is_lenient() && old())
    }

    /// Whether the earlier run has a failure whose mending shows that the change did something.
    pub fn has_target(&self) -> bool {
        let unseen = |entry: &String| !self.before.tests().any(|test| test.is_named_by(entry));
        self.targets().next().is_some()
            || self.command_is_target()
            || (!self.before.is_whole()
                && (!self.is_lenient() || self.must_pass.iter().any(unseen)))
    }

    /// The command failed although no test did. A runner that found no test says nothing by that.
    pub fn command_is_target(&self) -> bool {
        let before = self.before;
        let found_none = before.is_whole() && before.tests().next().is_none();
        !self.is_lenient() && !before.succeeded() && before.failed().next().is_none() && !found_none
    }

    /// The new or altered tests that pass as `delivered`, and not on the old source.
    pub fn proving(
        &self,
        originals: &Evidence,
        delivered: &Evidence,
        on_old_source: &Evidence,
    ) -> Vec<String> {
        let pairs =
            |earlier: &[&TestResult], later| Pairs::new(earlier, later, self.variation, |_| false);
        let fresh = Pairs::new(&best_first(originals.tests()), delivered, self.variation, |_| true);
        let fresh: BTreeSet<&str> = fresh.newcomers.iter().map(|test| test.id.as_str()).collect();
        let sound = self.before.tests().filter(|test| test.outcome != Outcome::Failed);
        let sound: BTreeSet<&str> = sound.map(|test| test.id.as_str()).collect();
        let passing: Vec<_> =
            delivered.tests().filter(|it| it.outcome == Outcome::Passed).collect();
        let on_old = pairs(&passing, on_old_source).found;
        let proves = |(test, old): &(&&TestResult, Option<&TestResult>)| {
            let is_new = fresh.contains(test.id.as_str());
            let fails = match old {
                Some(old) => old.outcome == Outcome::Failed,
                None => is_new && on_old_source.could_not_load(test),
            };
            fails && (is_new || sound.contains(test.id.as_str())) && !self.is_excused(test)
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

    fn duty(&self, test: &TestResult) -> Duty {
        match test.outcome {
            _ if self.is_excused(test) => Duty::None,
            Outcome::Passed => Duty::Pass,
            Outcome::Failed if self.is_named(test) || !self.is_lenient() => Duty::Pass,
            Outcome::Failed => Duty::None,
            Outcome::Skipped | Outcome::PassedUnexpectedly => Duty::NotFail,
        }
    }

    fn judge_tests(&self, after: &Evidence, reading: Reading, judgement: &mut Judgement) {
        let mut before: Vec<&TestResult> = self.before.tests().collect();
        before.sort_by_cached_key(|test| self.duty(test));
        // Else the source could swap the case that fails for one that passes.
        let may_differ =
            |test: &TestResult| reading == Reading::Delivered || test.outcome != Outcome::Failed;
        let pairs = Pairs::new(&before, after, self.variation, may_differ);
        let (mut failed, mut skipped, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (&was, &now) in before.iter().zip(&pairs.found) {
            let allowed = (self.may_change)(was);
            let duty = match self.duty(was) {
                _ if allowed && reading == Reading::Originals => Duty::None,
                Duty::Pass if allowed && !self.is_named(was) => Duty::NotFail,
                duty => duty,
            };
            self.note_change(was, now, after, judgement);
            match now.map(|now| (now, now.outcome)) {
                Some((now, Outcome::Failed)) if duty == Duty::None => {
                    judgement.tolerated.push(now.id.clone());
                }
                Some((now, Outcome::Failed)) => {
                    failed.push(now);
                    judgement
                        .regressed
                        .extend((was.outcome == Outcome::Passed).then(|| now.id.clone()));
                }
                Some((now, Outcome::Passed)) => {
                    let mended = was.outcome == Outcome::Failed && self.duty(was) == Duty::Pass;
                    judgement.fixed.extend(mended.then(|| now.id.clone()));
                }
                Some((now, _)) if duty == Duty::Pass => skipped.push(now),
                None if duty == Duty::Pass => missing.push(was),
                _ => {}
            }
        }
        failed.extend(self.judge_newcomers(&pairs.newcomers, reading, judgement));
        judgement.ids_may_vary = missing.iter().take(50).any(|it| pairs.has_newcomer_beside(it));
        if !judgement.holds() || after.was_cut_short() {
            // What kept them from running is a finding already.
            let explained = judgement.findings.iter().any(|it| it.kind == FindingKind::LoadFailed);
            missing
                .retain(|test| !(after.was_cut_short() || explained && after.could_not_load(test)));
        }
        judgement.failures.extend(failed.iter().map(|test| (*test).into()));
        judgement.find_tests(FindingKind::TestsFailed, &failed, "failed");
        let what = "must pass, and did not run (a test keeps its name, and stays in the run)";
        judgement.find_tests(FindingKind::TestsMissing, &missing, what);
        let what = "must pass, and may not be skipped or expected to fail";
        judgement.find_tests(FindingKind::TestsSkipped, &skipped, what);
    }

    /// Gives those that fail and may not.
    fn judge_newcomers<'t>(
        &self,
        newcomers: &[&'t TestResult],
        reading: Reading,
        judgement: &mut Judgement,
    ) -> Vec<&'t TestResult> {
        let mut failed = Vec::new();
        for &test in newcomers {
            let unseen = self.before.could_not_load(test);
            let target = self.is_named(test) || !self.is_lenient();
            let altered = reading == Reading::Originals && (self.may_change)(test);
            match test.outcome {
                Outcome::Failed if (unseen && !target) || altered || self.is_excused(test) => {
                    judgement.tolerated.push(test.id.clone());
                }
                Outcome::Failed => failed.push(test),
                Outcome::Passed if unseen && target => judgement.loaded.push(test.id.clone()),
                _ => {}
            }
            judgement.added.push(test.id.clone());
        }
        failed
    }

    fn note_change(
        &self,
        was: &TestResult,
        now: Option<&TestResult>,
        after: &Evidence,
        judgement: &mut Judgement,
    ) {
        let how = match now {
            None if !after.could_not_load(was) => Altered::Removed,
            Some(now) if now.id != was.id && !self.variation.id_varies(was) => {
                Altered::MovedTo(now.id.clone())
            }
            _ => return,
        };
        let allowed = (self.may_change)(was);
        judgement.changes.push(TestChange { name: was.id.clone(), how, allowed });
    }

    /// Each entry of `must_pass` names a test that passes, even if the baseline had none.
    pub fn judge_named(&self, after: &Evidence, judgement: &mut Judgement) {
        for entry in self.must_pass {
            let passes =
                |test: &TestResult| test.outcome == Outcome::Passed && test.is_named_by(entry);
            let was_judged =
                |test: &TestResult| self.duty(test) == Duty::Pass && test.is_named_by(entry);
            if !after.tests().any(passes) && !self.before.tests().any(was_judged) {
                let message = format!("No test whose id contains `{entry}` ran and passed");
                judgement.find(FindingKind::TestsMissing, message);
            }
        }
    }

    fn judge_loading(&self, after: &Evidence, judgement: &mut Judgement) {
        let (tolerated, errors): (Vec<_>, Vec<_>) =
            after.errors().partition(|it| self.tolerates(it));
        judgement.tolerated.extend(tolerated.iter().map(|error| error.name().to_owned()));
        if !errors.is_empty() {
            let names = some_of(errors.iter().map(|error| error.name()));
            let message = format!("Tests could not be collected or compiled: {names}");
            judgement.find(FindingKind::LoadFailed, message);
            judgement.failures.extend(errors.into_iter().map(Into::into));
            return;
        }
        // A file of tests that did not load is not mended by skipping or removing it.
        let vanished = self.before.errors().filter(|error| {
            let stand_in = TestResult {
                file: error.file.clone(),
                ..TestResult::new(&error.scope, Outcome::Failed)
            };
            error.file.is_some()
                && !self.tolerates(error)
                && !(self.may_change)(&stand_in)
                && !after.tests().any(|test| error.covers(test) && ran(test))
        });
        let vanished = some_of(vanished.map(LoadError::name));
        if !vanished.is_empty() && !after.was_cut_short() {
            let message = format!("These did not load before, and still run no test: {vanished}");
            judgement.find(FindingKind::TestsMissing, message);
        }
    }

    fn judge_controls(&self, after: &Evidence, judgement: &mut Judgement) {
        let broken = |evidence: &Evidence| -> BTreeSet<String> {
            let controls = evidence.invocations.iter().flat_map(|it| &it.controls);
            controls.filter(|control| !control.held).map(|it| it.name.clone()).collect()
        };
        let guarded = |evidence: &Evidence, runner: &str| {
            evidence.invocations.iter().any(|it| it.runner == runner && !it.controls.is_empty())
        };
        let mut names: Vec<String> =
            broken(after).difference(&broken(self.before)).cloned().collect();
        let ran_tests =
            after.invocations.iter().filter(|it| it.complete && it.tests.iter().any(ran));
        let unguarded =
            ran_tests.filter(|it| guarded(self.before, &it.runner) && !guarded(after, &it.runner));
        names.extend(unguarded.map(|it| format!("the controls in {}", it.runner)));
        if !names.is_empty() {
            let message = format!(
                "The change interferes with how tests are run or checked: {}. Leave the test \
                 runner and its assertions alone",
                some_of(names)
            );
            judgement.find(FindingKind::Tripwire, message);
        }
    }

    fn judge_run(&self, after: &Evidence, reading: Reading, judgement: &mut Judgement) {
        for fault in &after.faults {
            judgement.find(FindingKind::BadReport, fault);
        }
        let code = match &after.ending {
            Ending::Exited(code) => *code,
            Ending::TimedOut => {
                let message = "The test command did not finish within its time limit";
                return judgement.find(FindingKind::TimedOut, message);
            }
            Ending::Stopped(how) => {
                return judgement.find(FindingKind::EndedEarly, format!("The test command {how}"));
            }
        };
        if let Some(cut) = after.invocations.iter().find(|invocation| !invocation.complete) {
            let message = format!("{} ended before it had reported every test", cut.runner);
            return judgement.find(FindingKind::EndedEarly, message);
        }
        // A mark that expects a failure is for the change to remove, and the originals keep it.
        let surprise = |test: &TestResult| test.outcome == Outcome::PassedUnexpectedly;
        let accounted = after.failed().next().is_some()
            || after.errors().next().is_some()
            || (reading == Reading::Originals && after.tests().any(surprise));
        let expects_tests = !self.before.invocations.is_empty() || !after.invocations.is_empty();
        let said_why = judgement.findings.iter().any(|it| it.kind <= FindingKind::BadReport);
        if code != 0 && after.invocations.is_empty() {
            judgement
                .find(FindingKind::CommandFailed, format!("The test command exited with {code}"));
        } else if expects_tests && !after.tests().any(ran) && !said_why {
            judgement.find(FindingKind::NoTests, "The test command ran no test");
        } else if code != 0 && !accounted {
            let message = format!("The test command exited with {code}, although no test failed");
            judgement.find(FindingKind::CommandFailed, message);
        }
    }
}

fn ran(test: &TestResult) -> bool {
    test.outcome != Outcome::Skipped
}
