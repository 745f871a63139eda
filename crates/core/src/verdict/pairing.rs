//! Matching the tests of two runs, although ids repeat, move and vary.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Evidence, Outcome, TestResult};

/// How runs on the same tree differ from one another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variation {
    /// Tests that both passed and failed.
    pub flaky: BTreeSet<String>,
    /// The files, suites or parametrised tests whose ids were not the same.
    groups: BTreeSet<String>,
}

impl Variation {
    pub fn learn(&mut self, one: &Evidence, other: &Evidence) {
        let tests: Vec<&TestResult> = best_first(one.tests());
        let pairs = Pairs::by_id(&tests, best_first(other.tests()));
        for (test, again) in tests.iter().zip(&pairs.found) {
            match again.map(|again| [test.outcome, again.outcome]) {
                Some([Outcome::Passed, Outcome::Failed] | [Outcome::Failed, Outcome::Passed]) => {
                    self.flaky.insert(test.id.clone());
                }
                None if pairs.has_unmatched_near(test) => {
                    self.groups.insert(group(&test.id).into());
                }
                _ => {}
            }
        }
    }

    pub(super) fn id_varies(&self, test: &TestResult) -> bool {
        self.groups.contains(group(&test.id))
    }
}

/// Each test of an earlier run with at most one of a later run, and none used twice.
pub(super) struct Pairs<'a> {
    /// In the order of the earlier tests.
    pub(super) found: Vec<Option<&'a TestResult>>,
    pub(super) unmatched: Vec<&'a TestResult>,
}

impl<'a> Pairs<'a> {
    /// Where ids repeat, the earlier tests that come first get the later ones that come first.
    fn by_id(earlier: &[&TestResult], later: Vec<&'a TestResult>) -> Self {
        let mut pairs = Self { found: vec![None; earlier.len()], unmatched: later };
        pairs.join(earlier, |_| true, str::to_owned);
        pairs
    }

    /// Pairs by id; then, where `may_differ`, by id without its values; then by name in another
    /// place; then, where ids are known to vary, by place alone.
    pub(super) fn new(
        earlier: &[&TestResult],
        later: &'a Evidence,
        variation: &Variation,
        may_differ: impl Fn(&TestResult) -> bool,
    ) -> Self {
        let mut pairs = Self::by_id(earlier, best_first(later.tests()));
        pairs.join(earlier, |test| may_differ(test) || variation.id_varies(test), without_values);
        pairs.join(earlier, |_| true, |id| name(id).into());
        pairs.join(earlier, |test| variation.id_varies(test), |id| group(id).into());
        pairs
    }

    fn join(
        &mut self,
        earlier: &[&TestResult],
        wanted: impl Fn(&TestResult) -> bool,
        key: impl Fn(&str) -> String,
    ) {
        let mut free: BTreeMap<String, VecDeque<usize>> = BTreeMap::new();
        for (index, test) in self.unmatched.iter().enumerate() {
            free.entry(key(&test.id)).or_default().push_back(index);
        }
        let mut taken = vec![false; self.unmatched.len()];
        for (test, found) in earlier.iter().zip(&mut self.found) {
            if found.is_none()
                && wanted(test)
                && let Some(index) = free.get_mut(&key(&test.id)).and_then(VecDeque::pop_front)
            {
                (*found, taken[index]) = (Some(self.unmatched[index]), true);
            }
        }
        let mut taken = taken.into_iter();
        self.unmatched.retain(|_| taken.next() == Some(false));
    }

    pub(super) fn has_unmatched_near(&self, test: &TestResult) -> bool {
        self.unmatched.iter().any(|other| group(&other.id) == group(&test.id))
    }
}

pub(super) fn best_first<'a>(tests: impl Iterator<Item = &'a TestResult>) -> Vec<&'a TestResult> {
    let mut tests: Vec<_> = tests.collect();
    tests.sort_by_key(|test| test.outcome);
    tests
}

/// Where the test's own name starts. Parameters and titles may hold `::` too.
fn name_start(id: &str) -> usize {
    id[..parameters_start(id)].rfind("::").map_or(0, |at| at + 2)
}

fn parameters_start(id: &str) -> usize {
    let after_file = id.find("::").unwrap_or(0);
    let start = id[after_file..].find('[').filter(|_| id.ends_with(']'));
    start.map_or(id.len(), |at| after_file + at)
}

fn name(id: &str) -> &str {
    &id[name_start(id)..]
}

/// A parametrised test, or else the file or suite.
fn group(id: &str) -> &str {
    let parameters = parameters_start(id);
    &id[..if parameters < id.len() { parameters } else { name_start(id) }]
}

/// The id without parameters, and without the words of its name that hold a digit.
fn without_values(id: &str) -> String {
    let (place, name) = id[..parameters_start(id)].split_at(name_start(id));
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words = words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_numeric()));
    let words: Vec<&str> = words.collect();
    // A name such as `test_1` is all that the test has.
    if words.is_empty() { format!("{place}{name}") } else { format!("{place}{}", words.join(" ")) }
}
