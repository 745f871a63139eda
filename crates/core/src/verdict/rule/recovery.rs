//! Whether the failures that a pass rests on are still there. One that came from outside the
//! repository, such as a service that was down, goes away with no change at all.

use super::{Required, Rule};
use crate::verdict::pairing::{Pairs, best_first};
use crate::verdict::{Evidence, Outcome, TestResult};

impl Rule<'_> {
    /// The earlier failures that a pass claims to have fixed, or is allowed to keep.
    pub fn relied_on(&self, tolerated: &[String]) -> Vec<&TestResult> {
        self.before.failed().filter(|test| self.relies_on(test, tolerated)).collect()
    }

    /// Whether the earlier run went wrong in a way that no single test accounts for.
    pub fn relies_on_whole_run(&self) -> bool {
        !self.before.is_whole() || self.command_is_target()
    }

    /// The failures that a pass relies on and that `again`, a rerun on the base, does not show.
    pub fn recovered(&self, again: &Evidence, tolerated: &[String]) -> Vec<String> {
        let earlier = best_first(self.before.tests());
        let found = Pairs::new(&earlier, again, self.variation, |_| false).found;
        let tests = earlier.iter().zip(found).filter(|(was, now)| {
            self.relies_on(was, tolerated) && now.is_none_or(|it| it.outcome != Outcome::Failed)
        });
        let loaded =
            self.before.errors().filter(|old| !again.errors().any(|it| it.scope == old.scope));
        let mut names: Vec<String> = tests.map(|(test, _)| test.id.clone()).collect();
        names.extend(loaded.map(|error| error.name().to_owned()));
        let finishes = self.before.was_cut_short() && !again.was_cut_short();
        let succeeds =
            self.command_is_target() && !Rule { before: again, ..*self }.command_is_target();
        if names.is_empty() && (finishes || succeeds) {
            names.push("the test command".into());
        }
        names
    }

    fn relies_on(&self, test: &TestResult, tolerated: &[String]) -> bool {
        test.outcome == Outcome::Failed
            && !self.is_excused(test)
            && (self.required(test) == Required::Pass || tolerated.contains(&test.id))
    }
}
