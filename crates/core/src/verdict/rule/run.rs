//! What the rule asks of a run as a whole.

use std::collections::BTreeSet;

use super::{Reading, Rule};
use crate::verdict::{
    Ending, Evidence, FindingKind, Judgement, Outcome, TestResult, Unmet, some_of,
};

impl Rule<'_> {
    pub(super) fn judge_loading(&self, after: &Evidence, judgement: &mut Judgement) {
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
        let vanished = self.before.errors().filter_map(|error| {
            let mut test = TestResult::new(error.name(), Outcome::Failed);
            test.file.clone_from(&error.file);
            let has_vanished = error.file.is_some()
                && !self.tolerates(error)
                && !(self.may_change)(&test)
                && !after.tests().any(|test| error.covers(test) && ran(test));
            has_vanished.then_some(Unmet { test, now: None, is_target: true })
        });
        judgement.unmet.extend(vanished);
        let vanished = some_of(judgement.unmet.iter().map(|it| &it.test.id));
        if !vanished.is_empty() && !after.was_cut_short() {
            let message = format!("These did not load before, and still run no test: {vanished}");
            judgement.find(FindingKind::TestsMissing, message);
        }
    }

    pub(super) fn judge_controls(&self, after: &Evidence, judgement: &mut Judgement) {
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

    pub(super) fn judge_run(&self, after: &Evidence, reading: Reading, judgement: &mut Judgement) {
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
        // The change removes an expected-failure mark, but the original tests still carry it.
        let surprise = |test: &TestResult| test.outcome == Outcome::PassedUnexpectedly;
        let accounted = after.failed().next().is_some()
            || after.errors().next().is_some()
            || (reading == Reading::Originals && after.tests().any(surprise));
        // A project's first tests have no originals.
        let has_none =
            |it: &Evidence| it.is_whole() && !it.invocations.is_empty() && !it.tests().any(ran);
        if reading == Reading::Originals && has_none(self.before) && has_none(after) {
            return;
        }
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
